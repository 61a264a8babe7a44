"""Photos and crops as JPEG. A browser could not show HEIC or TIFF, and might turn a photo another way."""

import io
import threading

from PIL import Image, ImageDraw

from vocal.support.errors import VocalError
from vocal.teach.edits import corners_in
from vocal.teach.photo_set import PhotoSet
from vocal.teach.records import Corners

_CROP_SIDE, _CONTEXT, _LEAST_CONTEXT = 320, 1.8, 48
_decoding = threading.Semaphore(2)  # a browser asks for six at once, and each may take 0.5 GB


def whole(photo_set: PhotoSet, name: str, side: int) -> bytes:
    with _decoding:
        photo = photo_set.open(name)
        photo.thumbnail((side, side))
    return _jpeg(photo)


def crop(photo_set: PhotoSet, name: str, corners: Corners) -> bytes:
    """A square around the box, which is outlined, with the rest dimmed."""
    with _decoding:
        photo = photo_set.open(name)
        if not (box := corners_in(photo.size, corners)):
            raise VocalError("the box covers no pixel of the photo")
        x1, y1, x2, y2 = box
        side = round(min(max(_LEAST_CONTEXT, _CONTEXT * max(x2 - x1, y2 - y1)), max(photo.size)))
        left, top = (
            round(
                min(
                    max((a + b - side) / 2, min(0, (limit - side) / 2)), max(limit - side, (limit - side) / 2)
                )
            )
            for a, b, limit in ((x1, x2, photo.width), (y1, y2, photo.height))
        )
        cut = photo.crop((left, top, left + side, top + side)).resize((_CROP_SIDE,) * 2)
    a, b, c, d = (
        round((corner - start) * _CROP_SIDE / side)
        for corner, start in zip(box, (left, top) * 2, strict=True)
    )
    shown = cut.point(lambda value: value * 3 // 5)
    shown.paste(cut.crop((a, b, c, d)), (a, b))
    pen = ImageDraw.Draw(shown)
    pen.rectangle((a - 4, b - 4, c + 3, d + 3), outline="black", width=1)
    pen.rectangle((a - 3, b - 3, c + 2, d + 2), outline="white", width=3)
    return _jpeg(shown)


def _jpeg(photo: Image.Image) -> bytes:
    photo.save(content := io.BytesIO(), "JPEG", quality=88)
    return content.getvalue()
