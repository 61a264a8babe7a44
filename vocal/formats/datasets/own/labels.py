"""What the reader of any format finds, in COCO's shape."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vocal.classes import as_typed, name_keys, short_names
from vocal.formats.datasets.coco_format import Annotation, Category, Instances, Part, Photo
from vocal.support.errors import VocalError, abridge, warn

Boxes = Iterable[tuple[str, Sequence[float]]]  # each a class's name and two opposite corners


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


@dataclass
class Labels:
    parts: list[Part] = field(default_factory=list)
    name_lists: list[list[str]] = field(default_factory=list)  # the names that one file has side by side
    splits: dict[Path, str] = field(default_factory=dict)  # each photo's role, where a data.yaml states it
    file_of: dict[Path, Path] = field(default_factory=dict)  # where each photo is labelled

    def claim(self, photo: Path, file: Path) -> None:
        if photo in self.file_of and photo.is_file():
            files = " and ".join(map(str, dict.fromkeys([self.file_of[photo], file])))
            raise VocalError(
                f"{photo.name} is listed twice, in {files}; --annotations or data.annotations chooses one"
            )
        self.file_of[photo] = file

    def add(self, origin: Path, content: Instances) -> None:
        """Its photos' `file_name` are their paths."""
        self.parts.append(Part(origin, lambda photo: Path(photo.file_name), True, False, content=content))

    def add_photos(self, origin: Path, photos: Iterable[tuple[Path, tuple[int, int], Boxes]]) -> None:
        """From a format with a file a photo. Each comes with its (width, height)."""
        ids: dict[str, int] = {}
        content = Instances([], [], [])
        for name in (name for names in self.name_lists for name in names):
            ids.setdefault(name, len(ids))
        for image_id, (photo, size, boxes) in enumerate(photos):
            content.images.append(Photo(image_id, *size, str(photo)))
            for name, (x1, y1, x2, y2) in boxes:
                bbox = min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1)
                content.annotations.append(Annotation(image_id, ids[name], bbox))
        content.categories = [Category(id_, name) for name, id_ in ids.items()]
        if content.images:
            self.add(origin, content)

    def class_keys(self, origin: Path) -> Callable[[str], str]:
        """Names that differ in case alone stay apart if one file has both, or if they are short."""
        names = dict.fromkeys(as_typed(name) for listed in self.name_lists for name in listed)
        key_of = name_keys(*self.name_lists, short_names(names))
        counts = Counter(map(key_of, names))
        if alike := sorted((name for name in names if counts[key_of(name)] > 1), key=key_of):
            warn(f"{origin}: spellings of one name count as one class: {abridge(alike, 10)}")
        return key_of
