"""What was drawn and chosen in one of Label Studio's annotations."""

from collections.abc import Iterable
from typing import Any

import msgspec

from vocal.formats.datasets.own.label_studio_brush import brush_corners
from vocal.formats.datasets.own.shapes import Point, Shape, ellipse, rectangle, with_tags

Value = dict[str, Any]  # one control's answer, for a region or for the whole photo

_NAMING = (
    "labels",
    "choices",
    "taxonomy",
    "text",
)  # how their keys end; the first that a region has names it


class _Vertex(msgspec.Struct, frozen=True):
    x: float
    y: float


class Region(msgspec.Struct, frozen=True, rename="camel"):
    """In percent of the photo's sides. The answers for a region each repeat its outline."""

    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = None
    radius_y: float | None = None
    rotation: float | None = None
    points: tuple[Point, ...] = ()
    vertices: tuple[_Vertex, ...] = ()
    closed: bool | None = None
    rle: tuple[int, ...] = ()
    bitmask: str | None = msgspec.field(default=None, name="imageDataURL")


WHOLE_PHOTO = Region()


def by_region(values: Iterable[Value]) -> dict[Region, list[Value]]:
    regions: dict[Region, list[Value]] = {}
    for value in values:
        regions.setdefault(msgspec.convert(value, Region, strict=False), []).append(value)
    return regions


def region_names(values: list[Value]) -> list[str]:
    """A region's, of which it may have several. Its other answers are attributes."""
    return next(filter(None, (_listed(values, ending) for ending in _NAMING)), [])


def shapes_of(values: Iterable[Value], size: tuple[int, int]) -> list[Shape]:
    regions, shapes = by_region(values), []
    whole = regions.pop(WHOLE_PHOTO, [])
    for region, answers in regions.items():
        points = _points(region, answers[0], *size)
        shapes += [Shape(name, points) for name in region_names(answers)] or [Shape("")]
    return with_tags(shapes, (name for ending in _NAMING for name in _listed(whole, ending)))


def _listed(values: list[Value], ending: str) -> list[str]:
    """A taxonomy's answer or a nested choice is a path, whose last step names it."""
    lists = [listed for value in values for key, listed in value.items() if key.endswith(ending)]
    answers = msgspec.convert(lists, list[list[str | list[str]] | str | None])
    paths = [
        [path] if isinstance(path, str) else path
        for answer in answers
        for path in (answer if isinstance(answer, list) else [answer])
        if path
    ]
    parents = [path[:end] for path in paths for end in range(1, len(path))]
    return list(dict.fromkeys(path[-1] for path in paths if path not in parents))


def _points(region: Region, value: Value, width: int, height: int) -> list[Point]:
    """`image_rotation` only turns the view. A rectangle turns about its first corner, in pixels."""
    if region.rle:
        stated = round(value["original_width"] or width), round(value["original_height"] or height)
        return [(x * width, y * height) for x, y in brush_corners(region.rle, *stated)]
    if region.x is None or region.y is None:
        outline = region.points or [(one.x, one.y) for one in region.vertices if region.closed]
        return [(x * width / 100, y * height / 100) for x, y in outline]
    x, y, degrees = region.x * width / 100, region.y * height / 100, region.rotation or 0
    if region.radius_x is not None and region.radius_y is not None:
        return ellipse(x, y, region.radius_x * width / 100, region.radius_y * height / 100, degrees)
    if region.width is None or region.height is None:  # a keypoint
        return []
    return rectangle(x, y, x + region.width * width / 100, y + region.height * height / 100, degrees, (x, y))
