"""Opening photos as upright 8-bit RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vocal.classes import PhotoSource
from vocal.support.cache import digest
from vocal.support.errors import VocalError

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif")
MAX_PIXELS = 150_000_000


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            stored = Image.open(path)
        with stored:
            _require_size(stored, path)
            yield stored
    except Image.DecompressionBombError:
        raise VocalError(f"{path}: more than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise VocalError(
            f"{path}: cannot read the photo: {getattr(error, 'strerror', '') or error}"
        ) from None


def _require_size(photo: Image.Image, origin: object) -> None:
    if not 0 < photo.width * photo.height <= MAX_PIXELS:
        limit = f"the limit is {MAX_PIXELS // 10**6} megapixels, and it cannot be empty"
        raise VocalError(f"{origin}: {photo.width} x {photo.height} pixels; {limit}")


def open_photo(path: str | PathLike[str], labelled_size: tuple[int, int] | None = None) -> Image.Image:
    """Open a photo, turned as its EXIF tag says.

    `labelled_size` is the (width, height) that a dataset's boxes refer to. The photo comes back at that
    size, and unturned if the size shows that it was labelled that way.
    """
    with _opened(path) as stored:
        photo = ImageOps.exif_transpose(stored)
        if photo.size != labelled_size and stored.size == labelled_size:
            photo = stored
        photo = _to_rgb(photo)
    return photo.resize(labelled_size) if labelled_size and photo.size != labelled_size else photo


def upright_size(path: str | PathLike[str]) -> tuple[int, int]:
    """(width, height), without decoding the pixels."""
    with _opened(path) as stored:
        # Pillow reports a TIFF's size as already turned.
        turned = stored.format != "TIFF" and stored.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (stored.height, stored.width) if turned else stored.size


def as_photo(source: PhotoSource) -> Image.Image:
    """A path, a PIL image, or an array (H, W), (H, W, 3) or (H, W, 4) of integers, or floats up to 1."""
    if isinstance(source, str | PathLike):
        return open_photo(source)
    photo = source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
    _require_size(photo, "the image")
    return _to_rgb(ImageOps.exif_transpose(photo))


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise VocalError(
            f"an image array must have the shape (H, W), (H, W, 3) or (H, W, 4), not {array.shape}"
        )
    if array.dtype == np.uint16:
        array = array >> 8
    elif array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = (array * 255).round()
    elif array.dtype.kind not in "iuf" or not 0 <= array.min() <= array.max() <= 255:
        raise VocalError("an image array must hold values from 0 to 255, floats from 0 to 1, or uint16")
    return Image.fromarray((array[..., 0] if array.shape[2:] == (1,) else array).astype(np.uint8))


def _to_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith(("I", "F")):  # Pillow would clip these values, not scale them
        values = np.nan_to_num(np.asarray(photo)).clip(0)
        # Cameras store 10 to 14 bits in 16, which would look black.
        white = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if values.max() <= top), values.max())
        photo = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def photo_digest(photo: Image.Image) -> str:
    return digest(photo.size, photo.tobytes())
