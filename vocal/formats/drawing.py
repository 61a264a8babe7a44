"""Drawing labelled boxes."""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from PIL import Image, ImageColor, ImageDraw, ImageFont

# Pillow's own font has Latin letters only. These cover more scripts, on Linux, macOS and Windows.
_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "msyh.ttc", "DejaVuSans.ttf", "arial.ttf")
_LABEL_LENGTH = 60


def colour_of(name: str) -> tuple[int, ...]:
    return ImageColor.getrgb(f"hsl({zlib.crc32(name.encode()) % 360}, 80%, 32%)")


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def with_boxes(
    photo: Image.Image, boxes: Iterable[tuple[Sequence[float], str, tuple[int, ...]]]
) -> Image.Image:
    """A copy with each (corners, label, colour) on it; later ones lie on top."""
    drawn, size = photo.copy(), max(11, min(max(photo.size), 2 * min(photo.size)) // 45)
    pen, font, line = ImageDraw.Draw(drawn), _font(size), max(2, size // 6)
    for (x1, y1, x2, y2), label, colour in boxes:
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        if label := label[-_LABEL_LENGTH:]:
            width, height = pen.textlength(label, font) + 2 * line, 1.3 * size
            left, top = max(0, min(x1, photo.width - width)), max(0, y1 - height)
            pen.rectangle((left, top, left + width, top + height), fill=colour)
            pen.text((left + line, top), label, "white", font)
    return drawn
