"""An engine and a bank at work on photos of any shape."""

from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vocal.bank.bank import Bank
from vocal.bank.build import build_bank
from vocal.bank.examples import opened, photo_key
from vocal.bank.extend import extended
from vocal.classes import Example
from vocal.detectors.protocol import Engine, Hints
from vocal.detectors.selection import select
from vocal.detectors.tiles import uncut, windows
from vocal.formats.detections import Detection
from vocal.formats.given import Given
from vocal.support.errors import VocalError
from vocal.support.memo import remembered


@dataclass(frozen=True)
class Sight:
    """The costly look at a photo. It serves every bank with the same hints."""

    size: tuple[int, int]
    parts: list[Any]  # of `Engine.look`, one for each of `windows(*size)`


@torch.no_grad()
def look(engine: Engine, photo: Image.Image, hints: Hints) -> Sight:
    _, *others = windows(*photo.size)
    return Sight(photo.size, [engine.look(part, hints) for part in (photo, *map(photo.crop, others))])


def remembered_look(engine: Engine, picture: Example, hints: Hints) -> Sight:
    return remembered(lambda: look(engine, opened(picture), hints), "sight", photo_key(picture), hints.key)


class Finder:
    """It never changes, so threads may share it."""

    def __init__(self, engine: Engine, bank: Bank) -> None:
        engine.require(bank)
        classifier = bank.classifiers["multimodal"]
        self.engine, self.bank, self.classifier = engine, bank, engine.prepare(classifier)
        shown = bool(classifier.vision.any()) or "weights" in classifier.extras
        self.hints = Hints(shown, bank.templates, bank.tiles)

    @classmethod
    def fitted(cls, engine: Engine, base: Bank | None, given: Given) -> "Finder":
        """With a `base`, `given` starts with that bank's classes and holds only what is new."""
        if base:
            return cls(engine, extended(base, given.classes, given.negatives, engine))
        return cls(engine, build_bank(given.classes, given.negatives, engine))

    def threshold(self, wanted: float | None) -> float:
        if wanted is not None and not 0 <= wanted <= 1:
            raise VocalError(f"the threshold cannot be {wanted}; it accepts a number from 0 to 1")
        return self.engine.threshold if wanted is None else wanted

    @torch.no_grad()
    def scored(self, sight: Sight) -> tuple[Tensor, Tensor]:
        """All boxes (N, 4) and their scores (N, C)."""
        parts = []
        for window, seen in zip(windows(*sight.size), sight.parts, strict=True):
            regions = self.engine.regions(seen)
            moved = regions.boxes + regions.boxes.new_tensor(window[:2] * 2)
            kept = uncut(moved, window, sight.size) & (moved[:, 2:] > moved[:, :2]).all(1)
            parts.append((moved[kept], regions.scores(self.classifier)[kept]))
        boxes, scores = map(torch.cat, zip(*parts, strict=True))
        return boxes, scores

    @torch.no_grad()
    def found(self, sight: Sight, threshold: float, all_labels: bool = False) -> list[Detection]:
        boxes, scores = self.scored(sight)
        rows, classes = select(
            self.engine, self.classifier, boxes, scores, threshold, scores.numel(), all_labels
        )
        boxes = self.engine.refined(boxes[rows], classes, self.classifier, sight.size)
        found = zip(classes.tolist(), scores[rows, classes].tolist(), boxes.tolist(), strict=True)
        return [Detection(self.bank.names[class_id], score, tuple(box)) for class_id, score, box in found]
