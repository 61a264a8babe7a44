"""What the pages share. Each needs no other file and runs no script."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image, ImageDraw

from vocal.formats.drawing import Colour

_STYLE, _LINE = "style.css", 3
_EXAMPLE_SIDE, _CASE_SIDE, _CASE_CONTEXT, _LEAST_MARGIN = 88, 240, 0.35, 24


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.1f}"
    return environment.get_template(template).render(style=_STYLE, **values)


def cut_out(photo: Image.Image, box: Sequence[float]) -> str:
    return _inlined(_around(photo, box, 0)[0], _EXAMPLE_SIDE)


def boxed_part(photo: Image.Image, *boxes: tuple[Sequence[float], Colour]) -> str:
    """The boxes, drawn in their surroundings. Later ones lie on top."""
    lefts, tops, rights, bottoms = zip(*(box for box, _ in boxes), strict=True)
    width, height = max(rights) - min(lefts), max(bottoms) - min(tops)
    margin = max(_LEAST_MARGIN, _CASE_CONTEXT * max(width, height))
    part, origin = _around(photo, (min(lefts), min(tops), max(rights), max(bottoms)), margin)
    scale = _CASE_SIDE / max(part.size)
    part = part.resize((max(1, round(part.width * scale)), max(1, round(part.height * scale))))
    for box, colour in boxes:
        corners = [(corner - offset) * scale for corner, offset in zip(box, origin * 2, strict=True)]
        ImageDraw.Draw(part).rectangle(corners, outline=colour, width=_LINE)
    return _inlined(part, _CASE_SIDE)


def _around(photo: Image.Image, box: Sequence[float], margin: float) -> tuple[Image.Image, tuple[int, int]]:
    """The box with a margin, and where that part starts in the photo."""
    left, top = (int(max(0, corner - margin)) for corner in box[:2])
    right, bottom = (
        int(min(side, corner + margin)) for corner, side in zip(box[2:], photo.size, strict=True)
    )
    part = photo.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    return part, (left, top)


def _inlined(picture: Image.Image, side: int) -> str:
    picture.thumbnail((side, side))
    picture.save(content := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
