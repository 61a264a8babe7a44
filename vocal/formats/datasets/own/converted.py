"""Collecting photos and boxes from per-photo files into COCO's shape."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from vocal.classes import name_key
from vocal.formats.datasets.coco_format import Annotation, Category, Instances, Part, Photo
from vocal.support.errors import VocalError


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


class Converted:
    def __init__(self, origin: Path, names: Iterable[str] = ()) -> None:
        self._origin, self._content = origin, Instances([], [], [])
        self._classes: dict[str, int] = {}
        for name in names:
            self._class_id(name)

    def _class_id(self, name: str) -> int:
        if (key := name_key(name)) not in self._classes:
            self._classes[key] = len(self._classes)
            self._content.categories.append(Category(self._classes[key], name))
        return self._classes[key]

    def add(self, photo: Path, size: tuple[int, int], boxes: Iterable[tuple[str, Sequence[float]]]) -> None:
        """Each box is a class's name and two opposite corners."""
        image_id = len(self._content.images)
        self._content.images.append(Photo(image_id, *size, str(photo)))
        for name, (x1, y1, x2, y2) in boxes:
            bbox = min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1)
            self._content.annotations.append(Annotation(image_id, self._class_id(name), bbox))

    def part(self) -> Part:
        return Part(self._origin, lambda photo: Path(photo.file_name), True, False, content=self._content)
