"""The only inference loop: batches, features, scores, the threshold and suppression."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from vocal.detectors.conditions import with_rules_applied
from vocal.detectors.feature_cache import cached
from vocal.detectors.model import Instances, Model
from vocal.detectors.selection import select, with_margins
from vocal.detectors.tiles import Window, uncut, windows
from vocal.formats.detections import Detection
from vocal.formats.lazy_photo import Photo


@dataclass(frozen=True)
class Found:
    """One photo's detections, best first."""

    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N,)
    classes: Tensor  # (N,)
    masks: list[str] | None = None

    def named(self, names: list[str]) -> list[Detection]:
        rows = zip(self.classes.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        return [Detection(names[class_id], score, tuple(box)) for class_id, score, box in rows]


@dataclass(frozen=True)
class Extracted:
    """A photo with the features of each of its windows. It serves every bank with the same plan."""

    photo: Photo
    parts: dict[Window, Any]


class Predictor:
    """It never changes, so threads may share it."""

    def __init__(self, model: Model, bank: Any, split_long: bool = True) -> None:
        """`bank` is what the model prepares: a bank, or a trained detector.

        With `split_long`, a very wide or tall photo is also searched in parts.
        """
        self.model, self.bank, self._split_long = model, bank, split_long
        with model.info.runtime.exclusive():
            self.head = model.prepare(bank).with_rules_of(bank)

    @property
    def key(self) -> tuple[str, ...]:
        """Changes whenever the detections would."""
        return self.model.info.key(), self.bank.key

    def __call__(
        self, photos: Iterable[Photo], threshold: float, all_labels: bool = False, cache: bool = True
    ) -> Iterator[tuple[Photo, list[Detection]]]:
        for extracted in self.extract(photos, cache):
            yield extracted.photo, self.select(extracted, threshold, all_labels).named(self.bank.names)

    def extract(
        self, photos: Iterable[Photo], cache: bool = True, appearance: bool = False
    ) -> Iterator[Extracted]:
        """In order, a batch at a time. `appearance` runs DINOv2 even if this bank does not need it."""
        extract = cached(self.model) if cache else self.model.extract_features
        plan = replace(self.head.plan, appearance=True) if appearance else self.head.plan
        runtime, stream = self.model.info.runtime, iter(photos)
        while batch := [(photo, self._windows(photo)) for photo in islice(stream, runtime.batch_size)]:
            with runtime.exclusive(), torch.no_grad():
                features = iter(extract([photo.crop(one) for photo, parts in batch for one in parts], plan))
            for photo, parts in batch:
                yield Extracted(photo, {window: next(features) for window in parts})

    @torch.no_grad()
    def select(
        self,
        extracted: Extracted,
        threshold: float,
        all_labels: bool,
        limit: int | None = None,
        masks: bool = False,
    ) -> Found:
        size = extracted.photo.size
        with self.model.info.runtime.exclusive():
            parts = {
                window: self.model.predict(part, self.head, extracted.photo.crop(window))
                for window, part in extracted.parts.items()
            }
            instances = with_rules_applied(_joined(parts, size), self.head)
            rows, classes, scores = select(
                instances, self.head, threshold, limit or instances.scores.numel(), all_labels
            )
            boxes = with_margins(instances.boxes[rows], classes, instances.margins, size)
            runs = instances.masks(rows) if masks and instances.masks else None
            return Found(boxes.cpu(), scores.cpu(), classes.cpu(), runs)

    def _windows(self, photo: Photo) -> list[Window]:
        return windows(*photo.size)[: None if self._split_long else 1]


def _joined(parts: dict[Window, Instances], size: tuple[int, int]) -> Instances:
    """In the photo's pixels. A box that is empty, or that a window's edge cuts, scores 0."""
    boxes, scores = [], []
    for window, part in parts.items():
        boxes.append(moved := part.boxes + part.boxes.new_tensor(window[:2] * 2))
        scores.append(
            part.scores * (uncut(moved, window, size) & (moved[:, 2:] > moved[:, :2]).all(1))[:, None]
        )
    whole, labels = next(iter(parts.values())), [p.labels for p in parts.values() if p.labels is not None]
    return replace(
        whole, boxes=torch.cat(boxes), scores=torch.cat(scores), labels=torch.cat(labels) if labels else None
    )
