"""The library's public face."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from vocal.bank.bank import Bank
from vocal.bank.extend import classes_in
from vocal.classes import Example, PhotoSource
from vocal.detectors.checkpoints import default_engine, load_engine
from vocal.detectors.finder import Finder, look, remembered_look
from vocal.detectors.frozen.head import CALIBRATION
from vocal.detectors.protocol import Engine
from vocal.detectors.questions import FLOOR, answers_in, best_questions, identity_of
from vocal.encoders.sam import SAM, shared_sam
from vocal.evaluation.held_out import trials
from vocal.formats.detections import Detection, MaskedDetection
from vocal.formats.drawing import with_detections
from vocal.formats.examples import Pictures
from vocal.formats.given import FilePath, Given
from vocal.formats.masks import encoded
from vocal.formats.photos import as_photo, photos_in
from vocal.formats.results import Detections
from vocal.support.cache import digest
from vocal.support.errors import VocalError, warn_of
from vocal.support.loading import loaded_once
from vocal.support.memo import Memo
from vocal.support.pretrained import model_key
from vocal.support.progress import progress, quiet
from vocal.support.runtime import device_named, on_device, photos_per_batch
from vocal.support.tensor_files import require_replaceable

_MEMO_BYTES = 600 * 10**6


class Detector:
    """Finds classes that are given in words, in pictures, or both.

    `classes` are names, as a list or separated by commas. `examples` is a labelled COCO, YOLO or VOC dataset,
    a folder that has a folder of cut-outs for each class, or a dict from names to pictures; a name that
    appears only in such a folder or dict is known by its pictures alone. A picture is a cut-out, or a pair
    of a photo and a box (x1, y1, x2, y2). `vocabulary` is a text, CSV or YAML file. These three add up.

    `negatives` are pictures that show none of the classes, or a dict from a name to pictures that do not
    show that class. There, a picture without a box means all that is in the photo, besides its examples.

    `bank` is a file from `save`, in place of all the above. `model` names the OWL-ViT or OWLv2 that finds
    the boxes, or DETR. `checkpoint` is a trained `frozen` or `centernet2` detector to use instead. `device`
    is "cpu", "cuda", "cuda:N" or "mps"; the default is a GPU if there is one.

    A pickle holds the bank and the names of the networks, which load where it is used.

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
        device: str | torch.device | None = None,
    ) -> None:
        given = Given().plus(classes, examples, negatives, vocabulary)
        if bool(given.classes) == (bank is not None) or (given.negatives and not given.classes):
            raise VocalError(
                "give either a bank, or at least one class through classes, examples or vocabulary"
            )
        if model and checkpoint:
            raise VocalError("give a model or a checkpoint, not both: a checkpoint names its own model")
        self._set_up(None if bank is None else Bank.load(Path(bank)), checkpoint, model, device)
        if bank is None:
            self._learn(given)
            warn_of(self.doubts)
        else:
            self._finder  # noqa: B018, to refuse a bank for other networks now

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

    def detect(
        self,
        photo: PhotoSource,
        threshold: float | None = None,
        *,
        all_labels: bool = False,
        masks: bool | FilePath = False,
    ) -> Detections:
        """The boxes that score above `threshold`, best first.

        `photo` is a path, a PIL image, or an RGB array (H, W, 3). An object gets its best label alone, unless
        `all_labels` is set or the detector is on DETR or `centernet2`. `masks` gives each a `mask` from SAM,
        and may name the model.
        """
        return self._detect(photo, as_photo(photo), threshold, all_labels, masks)

    def detect_many(
        self,
        photos: FilePath | Iterable[PhotoSource],
        threshold: float | None = None,
        *,
        all_labels: bool = False,
        masks: bool | FilePath = False,
    ) -> Iterator[Detections]:
        """`detect` for each photo of a folder or a stream, in order. A GPU takes them in batches."""
        sources = iter(photos_in(photos))
        while batch := list(islice(sources, self._batch_size)):
            self._look_ahead(pictures := list(map(as_photo, batch)))
            for source, photo in zip(batch, pictures, strict=True):
                yield self._detect(source, photo, threshold, all_labels, masks)

    def add(
        self,
        classes: str | Iterable[str] | None = None,
        *,
        examples: FilePath | Mapping[str, Pictures] | None = None,
        negatives: Pictures | Mapping[str, Pictures] | None = None,
        vocabulary: FilePath | None = None,
    ) -> None:
        """Learn more classes, examples or negatives. After an error, the detector is as it was.

        The result is that of giving them all at once. A bank or a pickle no longer has its examples, so
        there the stored heads are blended with new ones.
        """
        known = set(self.doubts)
        with self._memo.in_use():
            self._learn(self._given.plus(classes, examples, negatives, vocabulary))
        warn_of([doubt for doubt in self.doubts if doubt not in known])

    def questions(
        self, photos: FilePath | Iterable[PhotoSource], count: int = 12
    ) -> list[tuple[Any, Detection]]:
        """The (photo, detection) pairs whose yes or no would teach the most. None is answered yet."""
        finder, given = self._finder, self._given
        answers = answers_in(given)

        def undecided(photo: PhotoSource) -> tuple[PhotoSource, list[Detection]]:
            found = finder.found(remembered_look(finder.engine, Example(photo), finder.hints), FLOOR, True)
            return photo, answers[identity_of(photo)].open_among(found)

        with on_device(self._device), self._memo.in_use():
            candidates = map(undecided, progress(photos_in(photos), "Looking"))
            return best_questions(candidates, given, count, finder.hints.templates)

    def estimate(self, threshold: float | None = None) -> dict[str, dict[str, float | None]]:
        """Each class's `precision` and `recall` in percent, on held-out boxed examples and negatives.

        `objects` is how many examples were tested. A figure is None if there are too few answers to tell.
        """
        threshold = self._finder.threshold(threshold)
        with on_device(self._device), self._memo.in_use(), quiet():
            tried = trials(self._engine, self._base, self._given)
        return {name: trial.at(threshold) for name, trial in tried.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {
            "base": self._bank,
            "checkpoint": self._checkpoint,
            "model": self._model,
            "device": self._wanted,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_up(**state)

    def _set_up(
        self,
        base: Bank | None,
        checkpoint: FilePath | None,
        model: FilePath | None,
        device: str | torch.device | None,
    ) -> None:
        self._base, self._model, self._wanted = base, str(model) if model else None, device
        self._checkpoint = Path(checkpoint).absolute() if checkpoint else None
        self._given, self._memo = Given(classes_in(base) if base else []), Memo(_MEMO_BYTES)
        if base:
            self._bank = base

    @loaded_once
    def _device(self) -> torch.device:
        return device_named(self._wanted)

    @loaded_once
    def _engine(self) -> Engine:
        with on_device(self._device):
            return (
                load_engine(self._checkpoint) if self._checkpoint else default_engine(self._model, self._base)
            )

    @loaded_once
    def _finder(self) -> Finder:
        with on_device(self._device):
            return Finder(self._engine, self._bank)

    @property
    def _key(self) -> str:
        """Changes whenever the detections would, so that a folder job knows what it may resume."""
        with on_device(self._device):
            return digest(model_key(str(self._checkpoint or CALIBRATION)), self._engine.key, self._bank.key)

    @property
    def _batch_size(self) -> int:
        with on_device(self._device):
            return photos_per_batch()

    def _learn(self, given: Given) -> None:
        with on_device(self._device):
            self._finder = finder = Finder.fitted(self._engine, self._base, given)
        self._given, self._bank = given, finder.bank

    def _look_ahead(self, photos: Sequence[Image.Image]) -> None:
        with on_device(self._device):
            self._engine.look_ahead(photos, self._finder.hints)

    def _detect(
        self,
        source: PhotoSource,
        photo: Image.Image,
        threshold: float | None,
        all_labels: bool,
        masks: bool | FilePath,
    ) -> Detections:
        finder = self._finder
        threshold = finder.threshold(threshold)
        with on_device(self._device):
            found = finder.found(look(finder.engine, photo, finder.hints), threshold, all_labels)
            if masks:
                sam = shared_sam(str(masks) if isinstance(masks, str | PathLike) else SAM, str(self._device))
                pairs = zip(found, sam.masks(photo, [one.box for one in found]), strict=True)
                found = [
                    MaskedDetection(d.name, d.score, d.box, photo.size, encoded(mask)) for d, mask in pairs
                ]
        return Detections(found, finder.bank.names, source, photo)


def draw(photo: PhotoSource, detections: Iterable[Detection]) -> Image.Image:
    """A copy of the upright photo with each detection's box and mask, and labels where they fit."""
    return with_detections(as_photo(photo), detections, getattr(detections, "names", ()))
