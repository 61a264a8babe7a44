"""What a column or key may be called, and the example that it points to."""

import math
import os
import re
from pathlib import Path
from typing import Any

from vocal.classes import Example
from vocal.formats.photos import example_photos
from vocal.support.errors import VocalError
from vocal.support.files import read_text

CORNERS = ("x1", "y1", "x2", "y2")
_NAMES = (
    "name",
    "classname",
    "labelname",
    "categoryname",
    "class",
    "classe",
    "label",
    "category",
)  # best first
_PICTURES = ("example", "exampleimage", "image", "img", "photo", "picture", "file")
_FIELDS = {
    **dict.fromkeys(_NAMES, "name"),
    **{word + end: "examples" for word in _PICTURES for end in ("", "name", "path", "file")},
    "path": "examples",
    **{"synonym": "synonyms", "description": "descriptions", "box": "box", "boxe": "box"},
    **dict.fromkeys(["negative", "negativeimage", "negativeexample", "counterexample"], "negatives"),
    **dict(zip([*CORNERS, "xmin", "ymin", "xmax", "ymax"], 2 * CORNERS, strict=True)),
}


def read_unfenced(path: Path) -> str:
    """The file's text, with the fence lines of a pasted Markdown block left blank."""
    return re.sub(r"(?m)^```.*", "", read_text(path))


def unquoted(text: str) -> str:
    """The inch mark of `pizza 12"` is part of the name."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def _known_title(title: str) -> str | None:
    key = re.sub(r"[\W_]", "", title.casefold())
    return next(
        (form for form in (key, key.removesuffix("s"), key.rstrip("0123456789")) if form in _FIELDS), None
    )


def field_of(title: str) -> str | None:
    return _FIELDS.get(_known_title(title) or "")


def name_rank(title: str) -> int:
    """Among titles of the field `name`, the lowest is the likeliest: `name` goes before `category`."""
    return _NAMES.index(_known_title(title))


def is_only_a_title(title: str) -> bool:
    """`name` and `class` are hardly objects, as `label` is."""
    return field_of(title) == "name" and name_rank(title) < _NAMES.index("label")


def examples_at(file: str, box: Any, path: Path, place: str) -> list[Example]:
    file = file.replace("\\", "/")
    photo = path.parent / (Path.home() / file[2:] if file.startswith("~/") else file)
    # Unlike `Path`'s methods, these do not fail on a name that is too long.
    if os.path.isdir(photo) and not box:  # noqa: PTH112
        return list(map(Example, example_photos(photo, place)))
    if not os.path.isfile(photo):  # noqa: PTH113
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
