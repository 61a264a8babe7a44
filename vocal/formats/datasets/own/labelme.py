"""LabelMe's JSON, one file a photo. X-AnyLabeling writes it too, with more shapes."""

import base64
import math
import os
from pathlib import Path, PurePosixPath

import msgspec

from vocal.classes import name_key
from vocal.formats.datasets.own.json_kind import json_files
from vocal.formats.datasets.own.labels import LabelledPhoto, Labels, warn_of_model_labels
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.shapes import Point, Shape, ellipse, is_set, with_tags
from vocal.formats.datasets.own.unpack import unpacking_folder
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.cache import digest
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import read_json, write_bytes

_OUTLINES = ("polygon", "mask")
_CORNERS = ("rectangle", "rotation", "oriented_rectangle", "quadrilateral", "cuboid")
_WITHOUT_EXTENT = ("point", "points", "line", "linestrip")
_NO_OBJECTS = ("__ignore__", "_background_")
_NO_EXAMPLES = {"difficult", "ignore", "iscrowd", "crowd"}  # of the flags, which each project names itself


class _Shape(msgspec.Struct):
    label: str
    points: list[Point]
    shape_type: str | None = None  # the first versions had polygons alone
    group_id: int | str | None = None
    difficult: bool | None = None
    score: float | None = None
    flags: dict[str, object] | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_data: str | None = None
    image_width: float | None = None
    image_height: float | None = None
    checked: bool | None = None
    flags: dict[str, object] | None = None


def read_labelme(scope: Path, photos: PhotoIndex) -> Labels:
    labels, found, doubtful, by_model = Labels(file_a_photo=True), [], [], 0
    for path in json_files(scope, "labelme"):
        file = read_json(path, _File)
        name = (file.image_path or path.name).replace("\\", "/")
        if photos.is_stale(name, path):
            doubtful += [path.name] * photos.knows(name)
            name = path.name
        labels.claim(photo := _photo(name, file.image_data, path, photos), path)
        shapes = [_shape(drawn, f"{path}: shape {n}") for n, drawn in enumerate(file.shapes, 1)]
        labels.name_lists.append([shape.name for shape in shapes])
        size = file.image_width or 0, file.image_height or 0
        found.append(LabelledPhoto(photo, size, with_tags(shapes, _set_in(file.flags)), file.checked or None))
        by_model += 0 if file.checked else sum(drawn.score is not None for drawn in file.shapes)
    if doubtful:
        warn(f"{abridge(doubtful)}: imagePath is another photo's; the photo of the JSON file's name is used")
    warn_of_model_labels(scope, by_model)
    labels.add_photos(scope, found)
    return labels


def _set_in(flags: dict[str, object] | None) -> list[str]:
    return [name for name, value in (flags or {}).items() if is_set(value)]


def _photo(name: str, embedded: str | None, path: Path, photos: PhotoIndex) -> Path:
    """The file that `name` leads to, or one that has been moved, or else the copy inside the label file."""
    stated = os.path.normpath(path.parent / name) if ".." in name else path.parent / name
    if name.lower().endswith(PHOTO_SUFFIXES) and os.path.isfile(stated):  # noqa: PTH113
        return Path(stated)
    moved = photos.find(name, path)
    # A namesake with a label file of its own is another photo.
    if moved and not (embedded and moved.parent != path.parent and moved.with_suffix(".json").exists()):
        return moved
    if not embedded:
        raise VocalError(f"{path}: there is no photo {name} under {photos.root}, and no imageData")
    try:
        content = base64.b64decode(embedded)
    except ValueError:
        raise VocalError(f"{path}: imageData is not base64") from None
    suffix = PurePosixPath(name).suffix.lower()
    copy = unpacking_folder(digest(path.absolute(), content)) / path.name
    if not (copy := copy.with_suffix(suffix if suffix in PHOTO_SUFFIXES else ".png")).exists():
        write_bytes(copy, content)
    return copy


def _shape(drawn: _Shape, place: str) -> Shape:
    if not (name := drawn.label.strip()):
        raise VocalError(f"{place} has no label")
    kind, points = (drawn.shape_type or "polygon").lower(), drawn.points
    if kind in _WITHOUT_EXTENT or name in _NO_OBJECTS:
        points = []
    elif kind == "circle" and len(points) == 2:  # its middle, and a point on it
        radius = math.dist(*points)
        points = ellipse(*points[0], radius, radius)
    elif kind == "ellipse" and len(points) == 4:  # the corners of its frame, in order
        (x1, y1), (x2, y2), (x3, y3), _ = points
        radii = math.dist(*points[:2]) / 2, math.dist(*points[1:3]) / 2
        points = ellipse((x1 + x3) / 2, (y1 + y3) / 2, *radii, math.degrees(math.atan2(y2 - y1, x2 - x1)))
    elif kind not in _OUTLINES + _CORNERS:
        raise VocalError(f"{place}: cannot read a {kind[:30]!r} of {len(points)} points")
    flagged = not _NO_EXAMPLES.isdisjoint(map(name_key, _set_in(drawn.flags)))
    return Shape(name, points, drawn.difficult or flagged, drawn.group_id if kind in _OUTLINES else None)
