"""Opening photos as upright 8-bit RGB."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vocal.support.cache import digest
from vocal.support.errors import VocalError


def open_photo(path: str | Path, labelled_size: tuple[int, int] | None = None) -> Image.Image:
    """Open a photo, turned as its EXIF tag says.

    `labelled_size` is the (width, height) that a dataset's boxes refer to. The photo comes back at that
    size, and unturned if the size shows that it was labelled that way.
    """
    try:
        with Image.open(path) as stored:
            photo = ImageOps.exif_transpose(stored)
            if photo.size != labelled_size and stored.size == labelled_size:
                photo = stored
            photo = _to_rgb(photo)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise VocalError(f"{path}: cannot read the photo: {error}") from None
    return photo.resize(labelled_size) if labelled_size and photo.size != labelled_size else photo


def _to_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith("I"):  # Pillow would clip 16-bit values, not scale them
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def photo_digest(photo: Image.Image) -> str:
    return digest(photo.size, photo.tobytes())
