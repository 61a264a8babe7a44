"""Putting a trained detector together from its network and its bank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torchvision.ops import box_iou

from vocal.bank.bank import Bank
from vocal.bank.overlaps import Overlaps
from vocal.detector import Detector
from vocal.detectors.trained.file import TrainedDetector
from vocal.support.draws import evenly
from vocal.training.labels import Labelled
from vocal.training.teacher import Teacher
from vocal.training.validation import as_found

USUAL_THRESHOLDS = {"large": 0.3, "small": 0.5, "nano": 0.4}
FEW_OBJECTS = 20  # of a class that only the teacher has boxed
_SCORE_SHARE = 0.55  # the bank's; it tells look-alikes apart a little better
_ZOOMS, _ENLARGED_SIDE = (0.75, 1.33), 640
_TRIED_PHOTOS = 16
# The bank's mean IoU with its own examples, over which its share of a box rises from a half.
_CLOSE_FIT, _MOST_BOX_SHARE = (0.8, 0.9), 0.7


@dataclass(frozen=True)
class Workbench:
    """Turns files into detectors and back, on the networks and the device that the user chose."""

    scratch: Path
    options: dict[str, Any]  # `Detector`'s checkpoint, model and device

    def detector(self, trained: TrainedDetector) -> Detector:
        trained.save(path := self.scratch / "trained.pt")
        return Detector(bank=path, **self.options if trained.bank else {"device": self.options["device"]})

    def bank_of(self, teacher: Detector) -> Bank:
        teacher.save(path := self.scratch / "bank.pt")
        return replace(Bank.load(path), support=None)


def overlaps_of(teacher: Detector) -> Overlaps:
    """The pairs that it treats otherwise than two unknown classes."""
    names, unknown = teacher.names, teacher.same_object_iou("", "")
    limits = (
        (a, b, teacher.same_object_iou(names[a], names[b])) for b in range(len(names)) for a in range(b)
    )
    return [(a, b, limit > unknown) for a, b, limit in limits if abs(limit - unknown) > 1e-3]


def for_large(alone: TrainedDetector, mirrors: bool) -> TrainedDetector:
    """Beside the bank's time, more scales cost little, unless the photo is enlarged already."""
    zooms = [zoom for zoom in _ZOOMS if zoom < 1 or alone.side <= _ENLARGED_SIDE]
    return replace(alone, views=[*alone.views, *((zoom, mirrors) for zoom in zooms)])


def with_bank(
    alone: TrainedDetector, bank: Bank, teacher: Teacher, photos: Sequence[Labelled]
) -> TrainedDetector:
    """With the shares that hold until held-out photos show better ones."""
    objects = [photo.boxes.objects for photo in photos]
    classes, weights = (
        torch.cat([one.classes for one in objects]),
        torch.cat([one.weights for one in objects]),
    )
    boxed, counts = set(classes[weights == 1].tolist()), classes.bincount(minlength=len(alone.names))
    shares = [
        _SCORE_SHARE if i in boxed or count >= FEW_OBJECTS else 1.0 for i, count in enumerate(counts.tolist())
    ]
    start, end = _CLOSE_FIT
    close = min(1.0, max(0.0, (_fit_of(teacher, photos) - start) / (end - start)))
    return replace(alone, bank=bank, score_shares=shares, box_share=0.5 + close * (_MOST_BOX_SHARE - 0.5))


def _fit_of(teacher: Teacher, photos: Sequence[Labelled]) -> float:
    """The mean IoU of the user's boxes with the teacher's, where it finds them."""
    overlaps: list[float] = []
    for photo in evenly([one for one in photos if (one.boxes.objects.weights == 1).any()], _TRIED_PHOTOS):
        objects, found = photo.boxes.objects, teacher.found_in(photo.picture())
        if found:
            best = box_iou(objects.corners[objects.weights == 1], as_found(found, teacher.names).boxes).amax(
                1
            )
            overlaps += best[best > 0.5].tolist()
    return fmean(overlaps) if overlaps else 0.0
