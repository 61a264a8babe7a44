"""The rows of YOLO's label files. Nothing declares their columns, so a dataset's rows are judged together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vocal.formats.datasets.own.shapes import Shape, numbers, pairs, rectangle
from vocal.formats.datasets.own.yolo_settings import Settings
from vocal.support.errors import VocalError, warn
from vocal.support.files import read_text

_SLACK = 0.05  # of a photo's side, by which a point may lie outside it


@dataclass(frozen=True)
class Row:
    place: str
    name: str
    values: list[float]  # the numbers after the class
    ends_whole: bool  # the last is written as a track's number would be


def read_rows(path: Path, settings: Settings) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        place, cells = f"{path}: line {number}", re.split(r",?[\s;]+", line.partition("#")[0].strip())
        cells = list(filter(None, cells[0].split(",") if len(cells) == 1 else cells))
        if not cells:
            continue
        index, *values = numbers(cells, place)
        if index not in settings.names:
            raise VocalError(
                f"{place}: class {cells[0]} is not among the {len(settings.names)} names of "
                f"{settings.path.name}, which count from 0"
            )
        if (extra := settings.keypoint_values) and len(values) not in (4, 5):
            if len(values) - extra not in (4, 5, 6):
                raise VocalError(f"{place} is not a class, a box and the {extra} numbers of `kpt_shape`")
            values = values[:4]
        whole = cells[-1].isdecimal() or (bool(values) and values[-1] > 1 and values[-1].is_integer())
        yield Row(place, settings.names[int(index)], values, whole)


def plain_rows(rows: dict[Path, list[Row]]) -> dict[Path, list[Row]]:
    """Each as a box or a polygon, without keypoints, a confidence or a track's number."""
    every = [row for listed in rows.values() for row in listed]
    # Without `kpt_shape`, keypoints show in a visibility of 2, or in a count that no polygon has.
    posed = {
        len(row.values) for row in every if _has_flags(row) and (2 in row.values[6::3] or len(row.values) % 2)
    }

    def is_pose(row: Row) -> bool:
        return len(row.values) in posed and _has_flags(row)

    tracked = _are_tracked([row for row in every if len(row.values) > 5 and not is_pose(row)])

    def plain(row: Row) -> Row:
        values = row.values
        if len(values) == 5 and not 0 <= values[4] <= 1:
            raise VocalError(
                f"{row.place}: {values[4]:g} after the box is no confidence, and could be an angle or a "
                "track's number; write a turned box as its four corners, or remove the column"
            )
        if len(values) == 5 or is_pose(row):
            return replace(row, values=values[:4])
        return replace(row, values=values[:-2]) if tracked and len(values) > 5 else row

    result = {photo: list(map(plain, listed)) for photo, listed in rows.items()}
    if scored := next((row for row in every if len(row.values) == 5), None):
        warn(f"{scored.place}: the number after a box is taken for a confidence, not for an angle")
    return result


def _has_flags(row: Row) -> bool:
    return len(row.values) > 4 and len(row.values) % 3 == 1 and set(row.values[6::3]) <= {0, 1, 2}


def _are_tracked(rows: list[Row]) -> bool:
    """Whether rows that could be polygons end in a confidence and a track's number instead.

    A number above 1 is no coordinate. Track 1 looks like a last point on the photo's lower edge.
    """
    if not rows:
        return False
    may_be = all(row.ends_whole and 0 <= row.values[-2] <= 1 for row in rows)
    if may_be and any(row.values[-1] > 1 for row in rows):
        return True
    boxes = all(len(row.values) == 6 and _lies_inside(row.values) for row in rows)
    if may_be and boxes:
        warn(f"{rows[0].place}: taken for a box, a confidence and a track's number, not for a triangle")
    elif (may_be and len(rows) > 1) or (boxes and len(rows) > 2):
        warn(f"{rows[0].place}: taken for a polygon, though the last two numbers of all rows may be no point")
    return may_be and boxes


def _lies_inside(box: Sequence[float]) -> bool:
    return all(abs(box[axis] - 0.5) + box[axis + 2] / 2 <= 0.5 + _SLACK for axis in (0, 1))


def shape_of(row: Row, size: tuple[int, int]) -> Shape:
    """Of a plain row."""
    if len(values := row.values) == 4:
        x, y, width, height = values
        points = rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) < 6 or len(values) % 2 or (len(values) == 6 and _ends_outside(values)):
        raise VocalError(
            f"{row.place} is neither `class x y width height` nor a class and its polygon; "
            "remove any further columns, or for keypoints give data.yaml a `kpt_shape`"
        )
    else:
        points = pairs(values)
    if max(abs(share) for point in points for share in point) > 2:
        raise VocalError(
            f"{row.place}: the numbers must be shares of the photo's size, from 0 to 1, not pixels"
        )
    return Shape(row.name, [(x * size[0], y * size[1]) for x, y in points])


def _ends_outside(values: Sequence[float]) -> bool:
    """As a box does that is followed by an angle and a confidence."""
    return max(values[:4]) <= 1 and any(abs(value - 0.5) > 0.5 + _SLACK for value in values[4:])
