"""What the pages share. Each needs no other file and runs no script."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from vocal.formats.drawing import draw_boxes

_STYLE = "style.css"
_EXAMPLE_SIDE, _CASE_SIDE, _CASE_CONTEXT = 88, 240, 0.35


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.1f}"
    return environment.get_template(template).render(style=_STYLE, **values)


def cut_out(photo: Image.Image, box: Sequence[float]) -> str:
    return _inlined(_around(photo, box, 0)[0], _EXAMPLE_SIDE)


def boxed_part(photo: Image.Image, box: Sequence[float], colour: tuple[int, ...]) -> str:
    """The box, drawn in its surroundings."""
    part, box = _around(photo, box, _CASE_CONTEXT)
    scale = _CASE_SIDE / max(part.size)
    part = part.resize((max(1, round(part.width * scale)), max(1, round(part.height * scale))))
    return _inlined(draw_boxes(part, [([corner * scale for corner in box], "", colour)]), _CASE_SIDE)


def _around(photo: Image.Image, box: Sequence[float], context: float) -> tuple[Image.Image, list[float]]:
    """The box with a margin of `context` times its longer side, and its corners in that part."""
    margin = context * max(box[2] - box[0], box[3] - box[1])
    left, top = (int(max(0, corner - margin)) for corner in box[:2])
    right, bottom = (
        int(min(side, corner + margin)) for corner, side in zip(box[2:], photo.size, strict=True)
    )
    part = photo.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    return part, [corner - offset for corner, offset in zip(box, (left, top) * 2, strict=True)]


def _inlined(picture: Image.Image, side: int) -> str:
    picture.thumbnail((side, side))
    picture.save(content := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
