"""The lines and zones that objects are counted at, in a frame's pixels or in shares of it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from vocal.support.errors import VocalError

Point = tuple[float, float]
_MOST_CORNERS = 1000


@dataclass(frozen=True)
class Region:
    points: tuple[Point, ...]
    shares: bool = False  # of the frame's width and height, or else pixels

    def in_pixels(self, size: tuple[int, int]) -> Self:
        points = tuple((x * size[0], y * size[1]) for x, y in self.points)
        return replace(self, points=points, shares=False) if self.shares else self

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each starts (E, 2), and the step to its end (E, 2)."""
        starts = np.array(self.points)
        count = len(starts) if len(starts) > 2 else 1
        return starts[:count], (np.roll(starts, -1, 0) - starts)[:count]

    def cuts(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The shares of the way from `start` to `end`, rising, at which it meets the outline."""
        (corners, edges), way = self._edges, end - start
        corners, slant = corners - start, way[0] * edges[:, 1] - way[1] * edges[:, 0]
        slant = np.where(slant == 0, np.nan, slant)
        shares = (corners[:, 0] * edges[:, 1] - corners[:, 1] * edges[:, 0]) / slant
        along = (corners[:, 0] * way[1] - corners[:, 1] * way[0]) / slant
        return np.unique(shares[(shares >= 0) & (shares <= 1) & (along >= 0) & (along <= 1)])


class Line(Region):
    """Its points are its two ends."""

    @classmethod
    def parsed(cls, text: str) -> "Line":
        points, shares = _points_in(text)
        if len(points) != 2 or points[0] == points[1]:
            raise VocalError(f"--line cannot be {text!r}; it accepts two different points, as X1,Y1,X2,Y2")
        return cls(points, shares)

    @property
    def is_steep(self) -> bool:
        (x1, y1), (x2, y2) = self.points
        return abs(y2 - y1) > abs(x2 - x1)

    def direction(self, side: int) -> str:
        """Of a crossing to that side."""
        ways = ("right_to_left", "left_to_right") if self.is_steep else ("bottom_to_top", "top_to_bottom")
        return ways[side > 0]

    def offsets(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distances (N,), positive to the right or below; and the unit vectors (N, 2) they are along."""
        (start,), (edge,) = self._edges
        normal = edge[::-1] * (1, -1) / math.hypot(*edge)
        normal *= np.sign(normal[0 if self.is_steep else 1])
        return (points - start) @ normal, np.broadcast_to(normal, points.shape)

    def spans(self, point: np.ndarray) -> bool:
        """Whether the point is beside it, and not beyond an end."""
        (start,), (edge,) = self._edges
        return bool(0 <= (point - start) @ edge <= edge @ edge)


class Zone(Region):
    """Its points are its corners."""

    @classmethod
    def parsed(cls, text: str) -> "Zone":
        points, shares = _points_in(text)
        if not 3 <= len(points) <= _MOST_CORNERS or np.linalg.matrix_rank(np.diff(points, axis=0)) < 2:
            raise VocalError(
                f"--zone cannot be {text!r}; it accepts the 3 to {_MOST_CORNERS} corners of an area, "
                "as X1,Y1,X2,Y2,X3,Y3"
            )
        return cls(points, shares)

    def offsets(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distances (N,) from the outline, positive inside; and the directions (N, 2) to it."""
        corners, edges = self._edges
        starts = corners - points[:, None]
        shares = (-(starts * edges).sum(2) / np.maximum((edges**2).sum(1), 1e-12)).clip(0, 1)
        ways = starts + shares[..., None] * edges
        nearest = ways[np.arange(len(points)), (ways**2).sum(2).argmin(1)]
        level = (starts[..., 1] > 0) != (np.roll(starts[..., 1], -1, 1) > 0)
        to_the_right = starts[..., 0] > starts[..., 1] * edges[:, 0] / np.where(edges[:, 1], edges[:, 1], 1)
        distances = np.hypot(*nearest.T)
        signs = np.where((level & to_the_right).sum(1) % 2, 1, -1)
        return signs * distances, nearest / np.maximum(distances, 1e-12)[:, None]


def require_in_view(regions: Sequence[Line | Zone], size: tuple[int, int], name: str) -> None:
    for region in regions:
        points, option = np.array(region.in_pixels(size).points), f"--{type(region).__name__.lower()}"
        shown = ",".join(f"{number:g}" for number in np.ravel(region.points))
        if (points.min(0) > size).any() or (points.max(0) < 0).any() or np.abs(points).max() < 2:
            raise VocalError(
                f"{name}: {option} {shown} is outside the frame; give it in its {size[0]} x {size[1]} "
                "pixels, which --grid shows, or in shares from 0 to 1"
            )


def _points_in(text: str) -> tuple[tuple[Point, ...], bool]:
    """None if it holds anything but pairs of numbers; and whether they are shares."""
    cells = re.split(r"[\s,;()\[\]]+", text.strip(" ()[]"))
    if len(cells) % 2 or not all(re.fullmatch(r"[-+]?(\d{1,6}(\.\d*)?|\.\d+)%?", cell) for cell in cells):
        return (), False
    numbers = [float(cell[:-1]) / 100 if "%" in cell else float(cell) for cell in cells]
    if "%" in text and any(number and "%" not in cell for number, cell in zip(numbers, cells, strict=True)):
        return (), False
    points = tuple(zip(numbers[::2], numbers[1::2], strict=True))
    return points, "%" in text or max(map(abs, numbers)) <= 1
