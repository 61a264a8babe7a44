"""Opening photos as upright 8-bit RGB."""

import io
import re
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from vocal.classes import PhotoSource
from vocal.support.cache import digest
from vocal.support.errors import VocalError, abridge, warn_once
from vocal.support.files import files_under

PHOTO_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".avif",
    ".heic",
    ".heif",
)
_OTHER_PICTURES = tuple(
    f".{end}"
    for end in [
        "arw",
        "cr2",
        "cr3",
        "dcm",
        "dng",
        "jp2",
        "jxl",
        "nef",
        "orf",
        "pgm",
        "ppm",
        "psd",
        "raf",
        "rw2",
        "svg",
    ]
)
MAX_PIXELS = 150_000_000
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)
_TURNS = dict(
    zip(range(2, 9), (0, 3, 1, 5, 4, 6, 2), strict=True)
)  # EXIF's orientation -> Pillow's Transpose
_WHITES = (1, 255, 1023, 4095, 16383, 65535)  # cameras store 10 to 14 bits in 16, which would look black
_OVERSHOOT = 1.5  # resampling and sharpening leave floats a little out of range
_JPEG_END = b"\xff\xd9"

register_heif_opener()


@contextmanager
def _opened(path: str | PathLike[str], ending: bytes = b"") -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = Image.open(io.BytesIO(Path(path).read_bytes() + ending) if ending else path)
        with stored:
            _require_size(stored, path)
            yield stored
    except Image.DecompressionBombError:
        raise VocalError(f"{path}: more than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except _UNREADABLE as error:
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
        plain = _to_rgb(_pixels(path, stored))
        photo = _turned(plain, _orientation(stored))  # after loading, which turns a TIFF and drops its tag
    if photo.size != labelled_size and plain.size == labelled_size:
        photo = plain
    return photo.resize(labelled_size) if labelled_size and photo.size != labelled_size else photo


def _pixels(path: str | PathLike[str], stored: Image.Image) -> Image.Image:
    if _is_deep_colour(stored):
        return _from_array(_deep_colour(path, stored))
    try:
        stored.load()
    except OSError:
        if stored.format not in ("JPEG", "MPO"):
            raise
        # Only in a file that was cut off does the decoder take further bytes for pixels.
        with _opened(path, _JPEG_END) as mended, _opened(path, bytes(range(255)) + _JPEG_END) as padded:
            if mended.tobytes() != padded.tobytes():
                raise
            warn_once(f"{path}: the JPEG lacks its end marker, but no part of the picture is missing")
            return mended.copy()
    return stored


def _is_deep_colour(stored: Image.Image) -> bool:
    """Known only until the pixels are loaded."""
    return any(re.search(r"RGB[AX]?;16[BLN]", str(tile.args)) for tile in getattr(stored, "tile", ()))


def _deep_colour(path: str | PathLike[str], stored: Image.Image) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it gives the low one."""
    swap = str.maketrans("BLN", "LBB")

    def swapped(mode: str) -> str:
        return mode[:-1] + mode[-1].translate(swap)

    with _opened(path) as again:
        again.tile = [  # type: ignore[attr-defined]
            tile._replace(args=swapped(a) if isinstance(a := tile.args, str) else (swapped(a[0]), *a[1:]))
            for tile in getattr(again, "tile", ())
        ]
        return np.asarray(stored).astype(np.uint16) << 8 | np.asarray(again)


def _orientation(photo: Image.Image) -> object:
    try:
        with warnings.catch_warnings(action="ignore"):
            return photo.getexif().get(ExifTags.Base.Orientation)
    except _UNREADABLE:  # viewers show such a photo as it is stored
        return None


def _turned(photo: Image.Image, orientation: object) -> Image.Image:
    """`ImageOps.exif_transpose` would also write the other tags again, and fails on a malformed one."""
    turned = photo.transpose(Image.Transpose(_TURNS[orientation])) if orientation in _TURNS else photo
    turned.info.clear()
    turned.getexif().clear()
    return turned


def upright_size(path: str | PathLike[str]) -> tuple[int, int]:
    """(width, height), without decoding the pixels."""
    with _opened(path) as stored:
        # Pillow reports a TIFF's size as already turned.
        turned = stored.format != "TIFF" and _orientation(stored) in (5, 6, 7, 8)
        return (stored.height, stored.width) if turned else stored.size


def is_plain(path: str | PathLike[str]) -> bool:
    """Whether every tool sees in the file what `open_photo` does."""
    with _opened(path) as stored:
        usual = stored.format in ("JPEG", "PNG") and stored.mode in ("RGB", "L")
        return usual and not _is_deep_colour(stored) and _orientation(stored) not in _TURNS


def as_photo(source: PhotoSource) -> Image.Image:
    """A path, a PIL image, or an array (H, W), (H, W, 3) or (H, W, 4) of integers, or floats up to 1."""
    if isinstance(source, str | PathLike):
        return open_photo(source)
    if (
        isinstance(source, Image.Image)
        and _is_deep_colour(source)
        and (file := getattr(source, "filename", ""))
    ):
        return open_photo(file)
    photo = source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
    _require_size(photo, "the image")
    return _turned(_to_rgb(photo), _orientation(photo))


def photos_in(photos: str | PathLike[str] | Iterable[PhotoSource]) -> Iterable[PhotoSource]:
    """Those of a folder, in name order, or else the ones given."""
    if not isinstance(photos, str | PathLike):
        return photos
    if not (found := [Path(photos)] if Path(photos).is_file() else files_under(Path(photos), PHOTO_SUFFIXES)):
        raise VocalError(f"no photo is in {photos}")
    return found


def example_photos(folder: Path, place: str) -> list[Path]:
    """Those of a folder of examples, none of which may vanish without a word."""
    if others := [path.name for path in files_under(folder, _OTHER_PICTURES)]:
        warn_once(f"{folder}: skipped pictures in a format that is not read: {abridge(others)}")
    if not (found := files_under(folder, PHOTO_SUFFIXES)):
        raise VocalError(f"{place}: no photo is in {folder}")
    return found


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise VocalError(
            f"an image array must have the shape (H, W), (H, W, 3) or (H, W, 4), not {array.shape}"
        )
    if array.dtype == np.uint16 or (array.dtype.kind == "f" and _in_range(array)):
        array = np.dstack([_eight_bits(part) for part in np.split(np.atleast_3d(array), [3], 2) if part.size])
    elif array.dtype.kind not in "iu" or not 0 <= array.min() <= array.max() <= 255:
        raise VocalError("an image array must hold values from 0 to 255, floats from 0 to 1, or uint16")
    return Image.fromarray((array[..., 0] if array.shape[2:] == (1,) else array).astype(np.uint8))


def _in_range(floats: np.ndarray) -> bool:
    """A peak from 1.5 to 4 fits neither 0 to 1 nor 0 to 255, as with standardised values."""
    low, high = floats.min(), floats.max()
    return low >= -max(high, 1) / 4 and (high <= _OVERSHOOT or 4 <= high <= _OVERSHOOT * 255)


def _eight_bits(values: np.ndarray) -> np.ndarray:
    values, floats = np.nan_to_num(values, posinf=0), values.dtype.kind == "f"
    peak = float(values.max()) / (_OVERSHOOT if floats else 1)
    white = next((top for top in _WHITES if peak <= top), float(values.max()))
    return (values.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)


def _to_rgb(photo: Image.Image) -> Image.Image:
    """A copy."""
    if photo.mode.startswith(("I", "F")):  # Pillow would clip these values, not scale them
        photo = Image.fromarray(_eight_bits(np.asarray(photo)))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def photo_digest(photo: Image.Image) -> str:
    return digest(photo.size, photo.tobytes())
