"""YOLO: one text file a photo, and a list of names."""

import re
from collections.abc import Iterator
from pathlib import Path

from vocal.formats.datasets.coco_format import Part
from vocal.formats.datasets.own.converted import Converted, numbers
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.photos import upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under, read_text
from vocal.support.yaml_text import read_yaml_text

_NAME_LISTS = (".names", "classes.txt")


def yolo_parts(folder: Path, root: Path, photos: PhotoIndex) -> list[Part]:
    """A photo without a label file shows nothing, if others in its folder have one."""
    found = {path: photos.find(path.stem, path) for path in files_under(folder, (".txt",))}
    labels: dict[Path, Path] = {}
    for path, photo in found.items():
        if photo and labels.setdefault(photo, path) != path:
            raise VocalError(f"{labels[photo]} and {path} label one photo; choose with data.annotations")
    if not labels:
        return []
    label_folders, photo_folders = (
        {path.parent for path in labels.values()},
        {photo.parent for photo in labels},
    )
    orphans = [path.name for path, photo in found.items() if not photo and path.parent in label_folders]
    if orphans := [name for name in orphans if not name.lower().endswith(_NAME_LISTS)]:
        warn(f"{folder}: skipped text files that have no photo: {abridge(orphans)}")
    names = class_names(folder) or class_names(root)
    if not names:
        raise VocalError(f"{root} has no list of class names: data.yaml with `names`, classes.txt or *.names")
    converted = Converted(folder, names.values())
    for photo in (photo for photo in photos.paths if photo.parent in photo_folders):
        size = upright_size(photo)
        converted.add(photo, size, _boxes(labels[photo], names, size) if photo in labels else ())
    return [converted.part()]


def class_names(folder: Path) -> dict[int, str]:
    for path in files_under(folder, (".yaml", ".yml")):
        content = read_yaml_text(path)
        if isinstance(content, dict) and (names := content.get("names")):
            pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
            if isinstance(names, str) or not all(str(i).isdecimal() and isinstance(n, str) for i, n in pairs):
                raise VocalError(f"{path}: `names` must be a list of names, or `number: name` lines")
            return {int(number): name for number, name in pairs}
    for path in files_under(folder, _NAME_LISTS):
        return dict(enumerate(filter(None, map(str.strip, read_text(path).splitlines()))))
    return {}


def _boxes(path: Path, names: dict[int, str], size: tuple[int, int]) -> Iterator[tuple[str, list[float]]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        place, cells = f"{path}: line {number}", re.split(r",?[\s;]+", line.partition("#")[0].strip())
        cells = list(filter(None, cells[0].split(",") if len(cells) == 1 else cells))
        if not cells:
            continue
        index, *values = numbers(cells, place)
        if index not in names:
            raise VocalError(
                f"{place}: class {cells[0]} is not among the {len(names)} names, which count from 0"
            )
        if len(values) in (4, 5):  # a fifth is a detector's confidence
            x, y, width, height = values[:4]
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif len(values) < 6 or len(values) % 2:
            raise VocalError(f"{place} is neither `class x y width height` nor a class and its polygon")
        if max(map(abs, values)) > 2:
            raise VocalError(
                f"{place}: the numbers must be shares of the photo's size, from 0 to 1, not pixels"
            )
        xs, ys = ([value * size[axis] for value in values[axis::2]] for axis in (0, 1))
        yield names[int(index)], [min(xs), min(ys), max(xs), max(ys)]
