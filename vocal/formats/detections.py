"""What a detector finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Detection:
    name: str
    score: float  # from 0 to 1
    box: tuple[float, float, float, float]  # (x1, y1, x2, y2) in the upright photo's pixels


@dataclass(frozen=True)
class PhotoResult:
    name: str
    width: int
    height: int
    detections: list[Detection]
