"""What each kind of detector needs, and how it trains and loads.

A kind is a folder with a `kind.py` that defines `KIND`, and its name in `vocal.params.KindName`. A
`kind.py` imports torch and its own modules late, so that checks and reports stay quick.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vocal.params import ClassifierName, Params
from vocal.support.checks import Check
from vocal.support.files import write_text

if TYPE_CHECKING:
    from vocal.bank.embed import Wording
    from vocal.bank.lesson import Lesson
    from vocal.detectors.protocol import Engine
    from vocal.detectors.training_data import TrainingData
    from vocal.encoders.protocol import TextEncoder

_NOTHING = "This detector needs none.\n"  # DVC warns of an empty file


@dataclass(frozen=True)
class Trained:
    save: Callable[[Path], None]
    losses: list[dict[str, float]]


@dataclass(frozen=True)
class RegionFiles:
    """What `Kind.find_regions` reads, then what it may write."""

    classes: Path
    images: Path
    examples: Path
    box_head: Path
    training: Path
    scored: Path
    lesson: Path


class Kind(ABC):
    """The defaults suit a detector that trains a whole network, in one process, on the encoder's bank."""

    stored_as: str  # the kind that its checkpoints state
    uses_pictures = True

    def faults(self, params: Params) -> Iterator[Check]:
        """Checks of the values that must name something which exists and can work here."""
        yield from ()

    def lacks(self, params: Params) -> Iterator[Check]:
        """Checks of what a run from nothing needs besides."""
        yield from ()

    def setting(self, params: Params) -> str:
        """What a reader of its figures must know."""
        return (
            f"The `{params.detector.kind}` detector was trained with the `{trained_classifier(params)}` "
            f"classifier and the strategy `{params.detector.strategy}`. "
            "The others are swapped in at test time."
        )

    def uses_image_labels(self, params: Params) -> bool:
        """Whether it trains on them here."""
        return False

    def saw_imagenet(self, params: Params) -> bool | None:
        """Whether it has trained on image labels, here or before. None if that is not known."""
        return False

    def encoder(self, params: Params) -> "TextEncoder":
        """What its bank is made with: an `Encoder`, if it `uses_pictures`."""
        from vocal.encoders.build import build_encoder

        return build_encoder(params.encoder, params.precision)

    def wording(self, params: Params) -> "Wording":
        from vocal.bank.embed import Wording

        return Wording()

    def train_boxes(self, params: Params, images: Path, boxes: Path, out: Path) -> None:
        """Whatever must be trained before `find_regions`."""
        write_text(out, _NOTHING)

    def find_regions(self, params: Params, files: RegionFiles) -> None:
        """Store the looks at photos that no training changes, and what the examples' photos teach."""
        from vocal.bank.lesson import TemplateLesson

        write_text(files.training, _NOTHING)
        write_text(files.scored, _NOTHING)
        TemplateLesson().save(files.lesson)

    def lesson(self, path: Path) -> "Lesson":
        """As `find_regions` stored it."""
        from vocal.bank.lesson import TemplateLesson

        return TemplateLesson.load(path)

    def stored_sights(self, path: Path) -> Mapping[int, Any]:
        """By image id, what `find_regions` stored in place of `Engine.look`."""
        return {}

    def launch(self, work: Callable[[], None], params: Params, training: bool) -> None:
        """Call `work`, which can be pickled, in each of its processes."""
        work()

    @abstractmethod
    def train(self, params: Params, data: "TrainingData") -> Trained: ...

    @abstractmethod
    def load(self, checkpoint: Path, params: Params | None) -> "Engine":
        """`params` are those of the pipeline, if that is the caller."""

    def recognises(self, foreign: Path) -> bool:
        """Whether it can load a checkpoint that VOCAL did not write."""
        return False


def module_of(name: str) -> str:
    package = Path(__file__).parent
    (folder,) = (path.parent for path in package.glob(f"**/{name}/kind.py"))
    return ".".join([__package__, *folder.relative_to(package).parts, "kind"])


@cache
def kind_named(name: str) -> Kind:
    return import_module(module_of(name)).KIND


def kind_for(params: Params) -> Kind:
    return kind_named(params.detector.kind)


def trained_classifier(params: Params) -> ClassifierName:
    """A kind that cannot use pictures takes the name in place of a classifier that has them."""
    wanted = params.detector.classifier
    has_pictures = wanted.startswith(("multimodal", "vision"))
    return "name" if has_pictures and not kind_for(params).uses_pictures else wanted
