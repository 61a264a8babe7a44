"""What a labeller drew, and the upright box around it. Angles are degrees clockwise, as on screen."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from vocal.classes import name_key
from vocal.support.errors import VocalError

Point = tuple[float, float]


@dataclass(frozen=True)
class Shape:
    name: str
    points: Sequence[Point] = ()  # in pixels; a label without an extent, such as a tag or a dot, has none
    difficult: bool = False
    group: Hashable = None  # shared by the pieces of one object


def with_tags(shapes: list[Shape], tags: Iterable[str]) -> list[Shape]:
    """With the labels of the whole photo. One that only repeats a box's name tells of no further object."""
    boxed = {name_key(shape.name) for shape in shapes if shape.points}
    return shapes + [Shape(tag) for tag in tags if name_key(tag) not in boxed]


def numbers(cells: Iterable[str | None], place: str) -> list[float]:
    """A decimal comma is accepted: tools write one under many languages of Windows."""
    values = []
    for cell in cells:
        try:
            values.append(float((cell or "").replace(",", ".")))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise VocalError(f"{place}: {(cell or '').strip()[:30]!r} is not a number")
    return values


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def pairs(values: Sequence[float]) -> list[Point]:
    return list(zip(values[::2], values[1::2], strict=False))


def rectangle(
    x1: float, y1: float, x2: float, y2: float, degrees: float = 0, about: Point | None = None
) -> list[Point]:
    """Its corners once it is turned, by default about its middle."""
    corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    if not degrees:
        return corners
    cx, cy = about or ((x1 + x2) / 2, (y1 + y2) / 2)
    cos, sin = _direction(degrees)
    return [(cx + (x - cx) * cos - (y - cy) * sin, cy + (x - cx) * sin + (y - cy) * cos) for x, y in corners]


def ellipse(cx: float, cy: float, rx: float, ry: float, degrees: float = 0) -> list[Point]:
    """Two corners of the box that touches it."""
    cos, sin = _direction(degrees)
    across, down = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    return [(cx - across, cy - down), (cx + across, cy + down)]


def _direction(degrees: float) -> Point:
    """Rounded, so that a quarter turn gives whole pixels."""
    angle = math.radians(degrees % 360)
    return round(math.cos(angle), 15), round(math.sin(angle), 15)


def bbox_around(points: Sequence[Point]) -> tuple[float, float, float, float]:
    """COCO's x, y, width and height."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def whole_objects(shapes: Iterable[Shape]) -> list[Shape]:
    """With the pieces of one name and group joined."""
    pieces: dict[Hashable, list[Shape]] = {}
    for position, shape in enumerate(shapes):
        pieces.setdefault(position if shape.group is None else (shape.name, shape.group), []).append(shape)
    return [
        replace(joined[0], points=[point for piece in joined for point in piece.points])
        for joined in pieces.values()
    ]
