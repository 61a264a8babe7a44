"""What each kind of detector needs, and how it trains and loads.

A kind is a folder with a `kind.py` that defines `KIND`, and its name in `vocal.params.KindName`. A
`kind.py` imports torch and its own modules late, so that checks and reports stay quick.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from vocal.params import DETR, OWL_VIT, ClassifierName, Params, RegionParams
from vocal.support.checks import Check
from vocal.support.files import write_text
from vocal.support.pretrained import model_type

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor

    from vocal.bank.embed import Wording
    from vocal.bank.extend import FitHeads
    from vocal.detectors.model import Model
    from vocal.detectors.training_data import TrainingData
    from vocal.encoders.protocol import TextEncoder
    from vocal.support.runtime import Runtime

Propose = Callable[["Image", int], "Tensor"]  # a photo and N -> (N, 5): corners in [0, 1], then the score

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
    support: Path


class Kind(ABC):
    """The defaults suit a detector that trains a whole network, in one process, on the encoder's bank."""

    uses_pictures = True

    @property
    def stored_as(self) -> str:
        """The kind that its checkpoints state: its folder's name and "detector"."""
        return f"{type(self).__module__.split('.')[-2]} detector"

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
            f"The others are swapped in at test time. {self.heads(params)}"
        ).rstrip()

    def heads(self, params: Params) -> str:
        """Which classifiers have a head that is fitted on the examples."""
        return ""

    def uses_image_labels(self, params: Params) -> bool:
        """Whether it trains on them here."""
        return False

    def saw_imagenet(self, params: Params) -> bool | None:
        """Whether it has trained on image labels, here or before. None if that is not known."""
        return False

    def encoder(self, params: Params) -> "TextEncoder":
        """What its bank is made with: an `Encoder`, if it `uses_pictures`."""
        from vocal.encoders.build import build_encoder
        from vocal.support.runtime import Runtime

        return build_encoder(params.encoder, Runtime(params.precision), cached=True)

    def wording(self, params: Params) -> "Wording":
        from vocal.bank.embed import Wording

        return Wording()

    def train_boxes(self, params: Params, images: Path, boxes: Path, out: Path) -> None:
        """Whatever must be trained before `find_regions`."""
        write_text(out, _NOTHING)

    def find_regions(self, params: Params, files: RegionFiles) -> None:
        """Store the features that no training changes: the training photos', and the support set's."""
        write_text(files.training, _NOTHING)
        write_text(files.support, _NOTHING)

    def head_fitter(self, support: Path, params: Params) -> "FitHeads":
        """For the file that `find_regions` stored. It serves every `alpha` and every wording."""
        return lambda bank: bank

    def launch(self, work: Callable[[], None], params: Params, training: bool) -> None:
        """Call `work`, which can be pickled, in each of its processes."""
        work()

    @abstractmethod
    def train(self, params: Params, data: "TrainingData") -> Trained: ...

    @abstractmethod
    def load(self, checkpoint: Path, params: Params | None, runtime: "Runtime") -> "Model":
        """`params` are those of the pipeline, if that is the caller."""

    def recognises(self, checkpoint: Path, stated: str | None) -> bool:
        """Whether it can load the file. `stated` is None unless VOCAL wrote it."""
        return stated == self.stored_as


class _ProposalKind(Protocol):
    def proposals(self, checkpoint: Path, image_size: int, runtime: "Runtime") -> Propose: ...


def proposal_source(checkpoint: Path, image_size: int, runtime: "Runtime") -> Propose:
    """The first stage of a `centernet2` checkpoint, for `regions.centernet2`."""
    return cast(_ProposalKind, kind_in("centernet2")).proposals(checkpoint, image_size, runtime)


def folders() -> dict[str, str]:
    """Each kind's folder, with its module."""
    package = Path(__file__).parent
    paths = sorted(package.glob("**/kind.py"), key=lambda path: len(path.parts))
    return {
        p.parent.name: ".".join([__package__, *p.relative_to(package).with_suffix("").parts]) for p in paths
    }


@cache
def kind_in(folder: str) -> Kind:
    return import_module(folders()[folder]).KIND


def frozen_folder(regions: RegionParams) -> str:
    """`frozen` in `params.yaml` stands for two kinds, which the proposal network tells apart."""
    network = regions.network
    is_owl = network == OWL_VIT or (network != DETR and model_type(network) in ("owlvit", "owlv2"))
    return "fewshot" if is_owl else "detr"


def folder_for(params: Params) -> str:
    return frozen_folder(params.regions) if params.detector.kind == "frozen" else params.detector.kind


def folders_used(params: Params) -> list[str]:
    """The chosen kind's folder, and that of the kind which lends it proposals."""
    return [folder_for(params), *(["centernet2"] if params.regions.centernet2 else [])]


def kind_for(params: Params) -> Kind:
    return kind_in(folder_for(params))


def trained_classifier(params: Params) -> ClassifierName:
    """A kind that cannot use pictures takes the name in place of a classifier that has them."""
    wanted = params.detector.classifier
    has_pictures = wanted.startswith(("multimodal", "vision"))
    return "name" if has_pictures and not kind_for(params).uses_pictures else wanted
