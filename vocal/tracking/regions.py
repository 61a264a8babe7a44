"""The lines and zones that objects are counted at, in a frame's pixels."""

import math
import re
from dataclasses import dataclass

import numpy as np

from vocal.support.errors import VocalError

Point = tuple[float, float]
_MOST_CORNERS = 1000


@dataclass(frozen=True)
class Line:
    points: tuple[Point, ...]  # its two ends

    @classmethod
    def parsed(cls, text: str) -> "Line":
        points = _points_in(text)
        if len(points) != 2 or points[0] == points[1]:
            raise VocalError(f"--line cannot be {text!r}; it accepts two different points, as X1,Y1,X2,Y2")
        return cls(points)

    @property
    def is_steep(self) -> bool:
        (x1, y1), (x2, y2) = self.points
        return abs(y2 - y1) > abs(x2 - x1)

    def direction(self, side: int) -> str:
        """Of a crossing to that side."""
        ways = ("right_to_left", "left_to_right") if self.is_steep else ("bottom_to_top", "top_to_bottom")
        return ways[side > 0]

    def offset(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The point's distance, positive to the right or below; and the unit vector (2,) that it is along."""
        start, end = np.array(self.points)
        normal = (end - start)[::-1] * (1, -1) / math.dist(start, end)
        normal *= np.sign(normal[0 if self.is_steep else 1])
        return float((point - start) @ normal), normal

    def spans(self, point: np.ndarray) -> bool:
        """Whether the point is beside it, and not beyond an end."""
        start, end = np.array(self.points)
        return bool(0 <= (point - start) @ (end - start) <= (end - start) @ (end - start))


@dataclass(frozen=True)
class Zone:
    points: tuple[Point, ...]  # its corners

    @classmethod
    def parsed(cls, text: str) -> "Zone":
        points = _points_in(text)
        if not 3 <= len(points) <= _MOST_CORNERS or np.linalg.matrix_rank(np.diff(points, axis=0)) < 2:
            raise VocalError(
                f"--zone cannot be {text!r}; it accepts the 3 to {_MOST_CORNERS} corners of an area, "
                "as X1,Y1,X2,Y2,X3,Y3"
            )
        return cls(points)

    def offset(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The point's distance from the outline, positive inside; and its direction (2,)."""
        starts = np.array(self.points) - point
        edges = np.roll(starts, -1, 0) - starts
        shares = (-(starts * edges).sum(1) / np.maximum((edges**2).sum(1), 1e-12)).clip(0, 1)
        nearest = min(starts + shares[:, None] * edges, key=lambda one: one @ one)
        level = (starts[:, 1] > 0) != (starts[:, 1] + edges[:, 1] > 0)
        to_the_right = starts[level, 0] - starts[level, 1] * edges[level, 0] / edges[level, 1] > 0
        distance = math.hypot(*nearest)
        return distance if to_the_right.sum() % 2 else -distance, nearest / max(distance, 1e-12)


def require_in_view(regions: list[Line | Zone], size: tuple[int, int], name: str) -> None:
    for region in regions:
        points, option = np.array(region.points), f"--{type(region).__name__.lower()}"
        shown = ",".join(f"{number:g}" for number in points.flatten())
        if (points.min(0) > size).any() or (points.max(0) < 0).any() or np.abs(points).max() <= 1:
            raise VocalError(
                f"{name}: {option} {shown} is outside the frame; give it in its {size[0]} x {size[1]} pixels"
            )


def _points_in(text: str) -> tuple[Point, ...]:
    """None if it holds anything but pairs of numbers."""
    cells = re.split(r"[\s,;()\[\]]+", text.strip(" ()[]"))
    if len(cells) % 2 or not all(re.fullmatch(r"[-+]?\d{1,6}(\.\d*)?", cell) for cell in cells):
        return ()
    return tuple(zip(map(float, cells[::2]), map(float, cells[1::2]), strict=True))
