"""The library's public face."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path

import torch
from PIL import Image

from vocal.bank.bank import Bank
from vocal.bank.build import build_bank
from vocal.classes import Example, GivenClass, PhotoSource, merged, split_list
from vocal.detectors.checkpoints import CALIBRATION, load_engine
from vocal.detectors.detect import select_detections
from vocal.detectors.protocol import Hints
from vocal.detectors.tiles import uncut, windows
from vocal.formats.detections import Detection
from vocal.formats.drawing import colour_of, with_boxes
from vocal.formats.example_folders import classes_in_folders
from vocal.formats.photos import as_photo
from vocal.formats.vocabularies.read import read_vocabulary
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.pretrained import model_key
from vocal.support.tensor_files import require_replaceable

FilePath = str | PathLike[str]


class Detector:
    """Finds classes that are given in words, in pictures, or both.

    `classes` are names, as a list or separated by commas. `examples` is a folder that has a folder of
    pictures for each class, or a dict from names to pictures; a name that appears only there is known by
    its pictures alone. `vocabulary` is a text, CSV or YAML file. These three add up. `bank` is a file from
    `save`, in their place. `checkpoint` is a `frozen` or `centernet2` detector to use for the default one.

    Raises `VocalError` on any fault in the input.
    """

    def __init__(
        self,
        classes: str | Iterable[str] | None = None,
        *,
        examples: FilePath | Mapping[str, PhotoSource | Sequence[PhotoSource]] | None = None,
        vocabulary: FilePath | None = None,
        bank: FilePath | None = None,
        checkpoint: FilePath | None = None,
    ) -> None:
        given = read_vocabulary(Path(vocabulary)) if vocabulary is not None else []
        if classes is not None:
            names = split_list(classes) if isinstance(classes, str) else classes
            given += [GivenClass(str(name)) for name in names]
        if isinstance(examples, Mapping):
            given += [_shown(name, pictures) for name, pictures in examples.items()]
        elif examples is not None:
            given += classes_in_folders(Path(examples))
        given = merged(given)
        if bool(given) == (bank is not None):
            raise VocalError(
                "give either a bank, or at least one class through classes, examples or vocabulary"
            )
        path = CALIBRATION if checkpoint is None else Path(checkpoint)
        self._engine, self._checkpoint_key = load_engine(path), model_key(str(path))
        self._bank = build_bank(given, self._engine) if bank is None else Bank.load(Path(bank))
        self._bank.require_encoder(self._engine.identity)
        classifier = self._bank.classifiers["multimodal"]
        self._classifier = self._engine.prepare(classifier)
        self._hints = Hints(bool(classifier.vision.any()), self._bank.templates)

    @cached_property
    def _key(self) -> str:
        """Changes whenever the detections would, so that a folder job knows what it may resume."""
        return digest(self._checkpoint_key, self._engine.key, self._bank.key)

    @property
    def names(self) -> list[str]:
        return list(self._bank.names)

    def save(self, path: FilePath) -> None:
        """Store the classifier bank. It needs neither the examples nor the vocabulary file any more.

        It replaces an earlier bank, and refuses to replace any other file.
        """
        require_replaceable(Path(path), "classifier bank")
        self._bank.save(Path(path))

    @torch.no_grad()
    def detect(self, photo: PhotoSource, threshold: float | None = None) -> list[Detection]:
        """The boxes that score above `threshold`, best first.

        `photo` is a path, a PIL image, or an RGB array (H, W, 3). Each class is judged on its own, so one
        object can get boxes of two.
        """
        threshold = self._engine.threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise VocalError(f"the threshold cannot be {threshold}; it accepts a number from 0 to 1")
        photo, parts = as_photo(photo), []
        for window in windows(*photo.size):
            regions = self._engine.regions(self._engine.look(photo.crop(window), self._hints))
            moved = regions.boxes + regions.boxes.new_tensor(window[:2] * 2)
            kept = uncut(moved, window, photo.size) & (moved[:, 2:] > moved[:, :2]).all(1)
            parts.append((moved[kept], regions.scores(self._classifier)[kept]))
        boxes, scores = map(torch.cat, zip(*parts, strict=True))
        rows, classes = select_detections(boxes, scores, threshold, scores.numel())
        found = zip(classes.tolist(), scores[rows, classes].tolist(), boxes[rows].tolist(), strict=True)
        return [Detection(self._bank.names[class_id], score, tuple(box)) for class_id, score, box in found]


def _shown(name: str, pictures: PhotoSource | Sequence[PhotoSource]) -> GivenClass:
    listed = [pictures] if isinstance(pictures, str) or not isinstance(pictures, Sequence) else pictures
    return GivenClass(name, examples=list(map(Example, listed)), in_words=not listed)


def draw(photo: PhotoSource, detections: Iterable[Detection]) -> Image.Image:
    """A copy of the upright photo with a labelled box for each detection."""
    worst_first = sorted(detections, key=lambda found: found.score)
    return with_boxes(
        as_photo(photo), ((d.box, f"{d.name} {d.score:.2f}", colour_of(d.name)) for d in worst_first)
    )
