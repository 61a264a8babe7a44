"""What a column or key may be called, and the example that it points to."""

import math
import re
from pathlib import Path
from typing import Any

from vocal.classes import Example
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError
from vocal.support.files import files_under, read_text

CORNERS = ("x1", "y1", "x2", "y2")
_FIELDS = {
    **dict.fromkeys(["name", "class", "classe", "classname", "label", "category"], "name"),
    **dict.fromkeys(["example", "exampleimage", "image", "photo", "picture", "file", "path"], "examples"),
    **{"synonym": "synonyms", "description": "descriptions", "box": "box", "boxe": "box"},
    **dict.fromkeys(["negative", "negativeimage", "negativeexample", "counterexample"], "negatives"),
    **dict(zip([*CORNERS, "xmin", "ymin", "xmax", "ymax"], 2 * CORNERS, strict=True)),
}


def read_unfenced(path: Path) -> str:
    """The file's text, with the fence lines of a pasted Markdown block left blank."""
    return re.sub(r"(?m)^```.*", "", read_text(path))


def field_of(title: str) -> str | None:
    key = re.sub(r"[\W_]", "", title.casefold())
    return _FIELDS.get(key) or _FIELDS.get(key.removesuffix("s")) or _FIELDS.get(re.sub(r"\d+$", "", key))


def examples_at(file: str, box: Any, path: Path, place: str) -> list[Example]:
    photo = path.parent / Path(file.replace("\\", "/")).expanduser()
    if photo.is_dir() and not box:
        return list(map(Example, files_under(photo, PHOTO_SUFFIXES)))
    if not photo.is_file():
        raise VocalError(f"{place}: the example {photo} is not a file")
    if not box:
        return [Example(photo)]
    return [Example(photo, checked_box(box, place))]


def checked_box(box: Any, place: str) -> list[float]:
    try:
        corners = list(map(float, re.findall(r"[^\s,;|()\[\]]+", box) if isinstance(box, str) else box))
    except (ValueError, TypeError):
        corners = []
    if (
        len(corners) != 4
        or not math.isfinite(sum(corners))
        or corners[0] >= corners[2]
        or corners[1] >= corners[3]
    ):
        raise VocalError(
            f"{place}: a box must be four numbers in pixels, x1 y1 x2 y2, with x1 < x2 and y1 < y2"
        )
    return corners
