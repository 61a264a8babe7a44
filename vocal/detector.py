"""The library's public face."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path

import torch
from PIL import Image

from vocal.bank.bank import Bank
from vocal.bank.build import build_bank
from vocal.classes import MAX_EXAMPLES, Example, GivenClass, PhotoSource, merged, name_key, split_list
from vocal.detectors.checkpoints import default_engine, load_engine
from vocal.detectors.frozen.head import CALIBRATION
from vocal.detectors.protocol import Hints
from vocal.detectors.selection import select
from vocal.detectors.tiles import uncut, windows
from vocal.formats.detections import Detection
from vocal.formats.drawing import colour_of, with_boxes
from vocal.formats.examples import Pictures, as_examples, classes_shown
from vocal.formats.photos import as_photo
from vocal.formats.vocabularies.read import read_vocabulary
from vocal.support.cache import digest
from vocal.support.errors import VocalError, abridge, warn_of
from vocal.support.pretrained import model_key
from vocal.support.tensor_files import require_replaceable

FilePath = str | PathLike[str]


class Detector:
    """Finds classes that are given in words, in pictures, or both.

    `classes` are names, as a list or separated by commas. `examples` is a labelled COCO, YOLO or VOC dataset,
    a folder that has a folder of cut-outs for each class, or a dict from names to pictures; a name that
    appears only in such a folder or dict is known by its pictures alone. A picture is a cut-out, or a pair
    of a photo and a box (x1, y1, x2, y2). `vocabulary` is a text, CSV or YAML file. These three add up.

    `negatives` are pictures that show none of the classes, or a dict from a name to pictures that do not
    show that class. There, a picture without a box means all that is in the photo.

    `bank` is a file from `save`, in place of all the above. `model` names the OWL-ViT or OWLv2 that finds
    the boxes, or DETR. `checkpoint` is a trained `frozen` or `centernet2` detector to use instead.

    Raises `VocalError` on any fault in the input.
    """

    def __init__(
        self,
        classes: str | Iterable[str] | None = None,
        *,
        examples: FilePath | Mapping[str, Pictures] | None = None,
        negatives: Pictures | Mapping[str, Pictures] | None = None,
        vocabulary: FilePath | None = None,
        bank: FilePath | None = None,
        checkpoint: FilePath | None = None,
        model: FilePath | None = None,
    ) -> None:
        given, unwanted = _gathered(classes, examples, negatives, vocabulary)
        if bool(given) == (bank is not None) or (unwanted and not given):
            raise VocalError(
                "give either a bank, or at least one class through classes, examples or vocabulary"
            )
        if model and checkpoint:
            raise VocalError("give a model or a checkpoint, not both: a checkpoint names its own model")
        stored = None if bank is None else Bank.load(Path(bank))
        named = str(model) if model else None
        self._engine = load_engine(Path(checkpoint)) if checkpoint else default_engine(named, stored)
        self._checkpoint_key = model_key(str(checkpoint or CALIBRATION))
        self._bank = stored or build_bank(given, unwanted, self._engine)
        self._engine.require(self._bank)
        warn_of([] if stored else self._bank.doubts)
        classifier = self._bank.classifiers["multimodal"]
        self._classifier = self._engine.prepare(classifier)
        shown = bool(classifier.vision.any()) or "weights" in classifier.extras
        self._hints = Hints(shown, self._bank.templates, self._bank.tiles)

    @cached_property
    def _key(self) -> str:
        """Changes whenever the detections would, so that a folder job knows what it may resume."""
        return digest(self._checkpoint_key, self._engine.key, self._bank.key)

    @property
    def names(self) -> list[str]:
        return list(self._bank.names)

    @property
    def doubts(self) -> list[str]:
        """A sentence for each example that is probably wrong, naming it and saying what became of it."""
        return list(self._bank.doubts)

    def save(self, path: FilePath) -> None:
        """Store the classifier bank. It needs neither the examples nor the vocabulary file any more.

        It replaces an earlier bank, and refuses to replace any other file.
        """
        require_replaceable(Path(path), "classifier bank")
        self._bank.save(Path(path))

    @torch.no_grad()
    def detect(
        self, photo: PhotoSource, threshold: float | None = None, *, all_labels: bool = False
    ) -> list[Detection]:
        """The boxes that score above `threshold`, best first.

        `photo` is a path, a PIL image, or an RGB array (H, W, 3). An object gets its best label alone, unless
        `all_labels` is set or the detector is on DETR or `centernet2`.
        """
        engine = self._engine
        threshold = engine.threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise VocalError(f"the threshold cannot be {threshold}; it accepts a number from 0 to 1")
        photo, parts = as_photo(photo), []
        for window in windows(*photo.size):
            part = photo if window == (0, 0, *photo.size) else photo.crop(window)
            regions = engine.regions(engine.look(part, self._hints))
            moved = regions.boxes + regions.boxes.new_tensor(window[:2] * 2)
            kept = uncut(moved, window, photo.size) & (moved[:, 2:] > moved[:, :2]).all(1)
            parts.append((moved[kept], regions.scores(self._classifier)[kept]))
        boxes, scores = map(torch.cat, zip(*parts, strict=True))
        rows, classes = select(engine, self._classifier, boxes, scores, threshold, scores.numel(), all_labels)
        boxes = engine.refined(boxes[rows], classes, self._classifier, photo.size)
        found = zip(classes.tolist(), scores[rows, classes].tolist(), boxes.tolist(), strict=True)
        return [Detection(self._bank.names[class_id], score, tuple(box)) for class_id, score, box in found]

    def _look_ahead(self, photos: Sequence[Image.Image]) -> None:
        self._engine.look_ahead(photos, self._hints)


def _gathered(
    classes: str | Iterable[str | GivenClass] | None,
    examples: FilePath | Mapping[str, Pictures] | None,
    negatives: Pictures | Mapping[str, Pictures] | None,
    vocabulary: FilePath | None,
) -> tuple[list[GivenClass], list[Example]]:
    """The classes, and the negatives of them all."""
    given = read_vocabulary(Path(vocabulary)) if vocabulary is not None else []
    names = split_list(classes) if isinstance(classes, str) else classes
    given += [
        name if isinstance(name, GivenClass) else GivenClass(str(name))
        for name in (() if names is None else names)
    ]
    shown, unwanted = ([], []) if examples is None else classes_shown(examples)
    given += shown
    known = {name_key(entry.name) for entry in given}
    if isinstance(negatives, Mapping) and (
        "image" not in negatives or negatives.keys() - {"image", "box"} or negatives.keys() <= known
    ):
        negatives = {str(name): pictures for name, pictures in negatives.items()}
        if unknown := [name for name in negatives if name_key(name) not in known]:
            raise VocalError(f"there are negatives for {abridge(unknown)}, but no class of that name")
        given += [GivenClass(n, in_words=False, negatives=as_examples(p, n)) for n, p in negatives.items()]
    elif negatives is not None:
        unwanted += as_examples(negatives, "negatives")
    if len(unwanted) > 2 * MAX_EXAMPLES:
        raise VocalError(f"there are more negatives than the limit of {2 * MAX_EXAMPLES:,}")
    return merged(given), unwanted


def draw(photo: PhotoSource, detections: Iterable[Detection]) -> Image.Image:
    """A copy of the upright photo with a labelled box for each detection."""
    worst_first = sorted(detections, key=lambda found: found.score)
    return with_boxes(
        as_photo(photo), ((d.box, f"{d.name} {d.score:.2f}", colour_of(d.name)) for d in worst_first)
    )
