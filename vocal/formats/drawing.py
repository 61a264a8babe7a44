"""Drawing labelled boxes."""

import zlib
from collections.abc import Iterable, Sequence

from PIL import Image, ImageColor, ImageDraw

from vocal.formats.fonts import font_at, runs

_LABEL_LENGTH = 60


def colour_of(name: str) -> tuple[int, ...]:
    return ImageColor.getrgb(f"hsl({zlib.crc32(name.encode()) % 360}, 80%, 32%)")


def with_boxes(
    photo: Image.Image, boxes: Iterable[tuple[Sequence[float], str, tuple[int, ...]]]
) -> Image.Image:
    """A copy with each (corners, label, colour) on it; later ones lie on top."""
    drawn, size = photo.copy(), max(11, min(max(photo.size), 2 * min(photo.size)) // 45)
    pen, line, ascent = ImageDraw.Draw(drawn), max(2, size // 6), font_at(size).getmetrics()[0]
    for (x1, y1, x2, y2), label, colour in boxes:
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        if pieces := runs(label[-_LABEL_LENGTH:], size):
            width, height = sum(pen.textlength(*piece) for piece in pieces) + 2 * line, 1.3 * size
            left, top = max(0, min(x1, photo.width - width)), max(0, y1 - height)
            pen.rectangle((left, top, left + width, top + height), fill=colour)
            for text, font in pieces:
                pen.text((left + line, top + (ascent - font.getmetrics()[0])), text, "white", font)
                left += pen.textlength(text, font)
    return drawn
