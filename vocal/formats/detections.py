"""What a detector finds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vocal.formats.masks import decoded


@dataclass(frozen=True)
class Detection:
    name: str
    score: float  # from 0 to 1
    box: tuple[float, float, float, float]  # (x1, y1, x2, y2) in the upright photo's pixels

    @property
    def mask(self) -> np.ndarray | None:
        """(H, W) booleans, if masks were asked for."""
        return None


@dataclass(frozen=True)
class MaskedDetection(Detection):
    """A class of its own, so that programs which unpack a `Detection` still get three fields."""

    photo_size: tuple[int, int] = field(repr=False)  # (width, height)
    runs: str = field(repr=False)  # COCO's compressed run lengths

    @property
    def mask(self) -> np.ndarray:
        return decoded(self.runs, self.photo_size)


@dataclass(frozen=True)
class TrackedDetection(Detection):
    track_id: int | None  # None for a box that belongs to no counted object


@dataclass(frozen=True)
class PhotoResult:
    name: str
    width: int
    height: int
    detections: list[Detection]


def detection_of(row: list) -> Detection:
    """The inverse of `dataclasses.astuple`, after a trip through JSON."""
    fields: list[Any] = [tuple(cell) if isinstance(cell, list) else cell for cell in row]
    return (Detection if len(fields) == 3 else MaskedDetection)(*fields)
