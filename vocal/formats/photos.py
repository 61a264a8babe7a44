"""Opening photos as upright 8-bit RGB."""

import io
import os
import re
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile
from pillow_heif import register_heif_opener

from vocal.classes import PhotoSource
from vocal.formats import tiff
from vocal.formats.depth import band_ranges, eight_bits
from vocal.formats.encoded import Encoded, File, bytes_in, content_of, is_encoded, openable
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
_UNREADABLE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    ArithmeticError,
    struct.error,
)
_TURNS = dict(
    zip(range(2, 9), (0, 3, 1, 5, 4, 6, 2), strict=True)
)  # EXIF's orientation -> Pillow's Transpose
_SIDEWAYS = (5, 6, 7, 8)
_PAGE = re.compile(r"(.+)#([0-9]{1,9})")
_NO_DATA = 42113
_JPEG_END = b"\xff\xd9"

register_heif_opener()


@contextmanager
def _reading(path: File) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise VocalError(f"{path}: more than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        cause = "it is in no format that is read" if bytes_in(path, 1) else "it is empty"
        raise VocalError(f"{path}: cannot read the photo: {cause}") from None
    except _UNREADABLE as error:
        raise VocalError(
            f"{path}: cannot read the photo: {getattr(error, 'strerror', '') or error}"
        ) from None


@contextmanager
def _opened(path: File, ending: bytes = b"") -> Iterator[Image.Image]:
    with _reading(path):
        with warnings.catch_warnings(action="ignore"):
            stored = Image.open(io.BytesIO(bytes_in(path) + ending) if ending else openable(path))
        with stored:
            _require_size(stored.size, path)
            yield stored


def _require_size(size: tuple[int, int], origin: object) -> None:
    width, height = size
    if not 0 < int(width) * int(height) <= MAX_PIXELS:
        limit = f"the limit is {MAX_PIXELS // 10**6} megapixels, and it cannot be empty"
        raise VocalError(f"{origin}: {width} x {height} pixels; {limit}")


def file_and_page(path: str | PathLike[str]) -> tuple[Path, int | None]:
    """`stack.tif#2` is the second page of stack.tif, unless a file has that very name."""
    path = Path(path)
    if (named := _PAGE.fullmatch(path.name)) and not path.exists() and path.with_name(named[1]).is_file():
        return path.with_name(named[1]), int(named[2])
    return path, None


def pages_of(path: Path) -> list[Path]:
    """The path of each page of a TIFF that has several, and otherwise the path itself."""
    try:
        count = len(tiff.page_offsets(path)) if path.is_file() and tiff.is_tiff(path) else 1
    except (VocalError, *_UNREADABLE):  # opening it tells the cause
        count = 1
    return [path.with_name(f"{path.name}#{page}") for page in range(1, count + 1)] if count > 1 else [path]


def _tiff_page(path: File) -> tuple[File, int] | None:
    """The file and the page's offset in it, or None for another format."""
    with _reading(path):
        file, page = (path, None) if isinstance(path, Encoded) else file_and_page(path)
        if (isinstance(file, Path) and not file.is_file()) or not tiff.is_tiff(file):
            return None
        offsets = tiff.page_offsets(file)
    if isinstance(path, Encoded) and len(offsets) > 1:
        raise VocalError(f"{path}: a TIFF of {len(offsets)} pages; give it as a file, whose pages have names")
    if page is None and len(offsets) > 1:  # labelling tools show the first, so boxes refer to it
        warn_once(f"{path}: only the first of its {len(offsets)} pages is used")
    if page is not None and not 1 <= page <= len(offsets):
        raise VocalError(f"{path}: its pages are numbered from 1 to {len(offsets)}")
    return file, offsets[(page or 1) - 1]


def open_photo(path: File, labelled_size: tuple[int, int] | None = None) -> Image.Image:
    """Open a photo, turned as its EXIF tag says.

    `labelled_size` is the (width, height) that a dataset's boxes refer to. The photo comes back at that
    size, and unturned if the size shows that it was labelled that way.
    """
    if page := _tiff_page(path):
        plain, orientation = _read_tiff(*page)
    else:
        with _opened(path) as stored:
            plain, orientation = _to_rgb(_pixels(path, stored)), _orientation(stored)
    photo = _turned(plain, orientation)
    if photo.size != labelled_size and plain.size == labelled_size:
        photo = plain
    return photo.resize(labelled_size) if labelled_size and photo.size != labelled_size else photo


def _read_tiff(file: File, offset: int) -> tuple[Image.Image, object]:
    """The page in RGB, and the orientation that is still to be applied."""
    with _reading(file), tiff.opened_page(file, offset) as page:
        _require_size((page.imagewidth, page.imagelength), file)
        if picture := tiff.picture_of(page, file):
            return _to_rgb(picture), page.tags.valueof("Orientation")
    with _opened(file) as stored:
        while _tiff_offset(stored) != offset:
            stored.seek(stored.tell() + 1)
        return _to_rgb(stored), None  # Pillow turns a TIFF as it loads it


def _tiff_offset(photo: Image.Image) -> int | None:
    return photo.tag_v2.offset if isinstance(photo, TiffImageFile) else None


def _pixels(path: File, stored: Image.Image) -> Image.Image:
    if _is_deep_png(stored):
        bands = imagecodecs.png_decode(bytes_in(path))
        return _from_array(bands[..., [0, 0, 0, 1]] if bands.shape[2] == 2 else bands)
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


def _is_deep_png(stored: Image.Image) -> bool:
    """Of those with several bands, Pillow keeps only the high byte. Known until the pixels are loaded."""
    tiles = getattr(stored, "tile", ())
    return stored.format == "PNG" and any(tile.args in ("RGB;16B", "RGBA;16B", "LA;16B") for tile in tiles)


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
    if found := _tiff_page(path):
        with _reading(path), tiff.opened_page(*found) as page:
            size, orientation = (page.imagewidth, page.imagelength), page.tags.valueof("Orientation")
            _require_size(size, path)
    else:
        with _opened(path) as stored:
            size, orientation = stored.size, _orientation(stored)
    return size[::-1] if orientation in _SIDEWAYS else size


def photo_format(path: Path) -> str | None:
    """Pillow's name for the file's format, by its content."""
    try:
        if tiff.is_tiff(path):
            return "TIFF"
        with _opened(path) as stored:
            return stored.format
    except (VocalError, OSError):
        return None


def is_plain(path: str | PathLike[str]) -> bool:
    """Whether every tool sees in the file what `open_photo` does."""
    if _tiff_page(path):
        return False
    with _opened(path) as stored:
        usual = stored.format in ("JPEG", "PNG") and stored.mode in ("RGB", "L")
        return usual and not _is_deep_png(stored) and _orientation(stored) not in _TURNS


def require_one_page(source: PhotoSource) -> None:
    if isinstance(source, str | PathLike) and len(pages := pages_of(Path(source))) > 1:
        raise VocalError(f"{source} has {len(pages)} pages: name one, as in {pages[0]}, or use detect_many")


def as_photo(source: PhotoSource) -> Image.Image:
    """A file or its bytes, a PIL image, or an array (H, W), (H, W, 3) or (H, W, 4)."""
    if is_encoded(source):
        return open_photo(Encoded(content_of(source)))
    if isinstance(source, str | PathLike):
        require_one_page(source)
        return open_photo(source)
    # Pillow would lose bits of a deep file that it has not loaded yet, and knows no no-data value.
    if isinstance(source, TiffImageFile) and source.tile and source.filename:
        is_deep = max(source.tag_v2.get(BITSPERSAMPLE, [1])) > 8
        if (is_deep or _NO_DATA in source.tag_v2) and (offset := _tiff_offset(source)):
            return _turned(*_read_tiff(Path(os.fsdecode(source.filename)), offset))
    elif isinstance(source, Image.Image) and _is_deep_png(source) and (file := vars(source).get("filename")):
        return open_photo(file)
    photo = source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
    _require_size(photo.size, "the image")
    return _turned(_to_rgb(photo), _orientation(photo))


def photos_in(photos: str | PathLike[str] | Iterable[PhotoSource]) -> Iterable[PhotoSource]:
    """Those of a folder, in name order, or else the ones given. Each page of a TIFF is one."""
    if is_encoded(photos):  # it is iterable too
        return [content_of(photos)]
    if not isinstance(photos, str | PathLike):
        each = chain.from_iterable(map(_each_page, photos))
        return list(each) if isinstance(photos, list | tuple) else each  # a stream is not read ahead
    is_file = file_and_page(photos)[0].is_file()
    if not (found := [Path(photos)] if is_file else files_under(Path(photos), PHOTO_SUFFIXES)):
        raise VocalError(f"no photo is in {photos}")
    return [page for path in found for page in pages_of(path)]


def _each_page(source: PhotoSource) -> Sequence[PhotoSource]:
    pages = pages_of(Path(source)) if isinstance(source, str | PathLike) else []
    return pages if len(pages) > 1 else [source]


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
    array = np.atleast_3d(array)
    if array.dtype.kind == "f" and (whole := _whole_levels(array)) is not None:
        array = whole
    elif array.dtype.str[1:] == "u2" or (array.dtype.kind == "f" and not _is_standardised(array)):
        array = eight_bits(array[..., :3], array[..., 3] if array.shape[2] == 4 else None)
    elif array.dtype.kind not in "iu" or not 0 <= array.min() <= array.max() <= 255:
        raise VocalError("an image array must hold values from 0 to 255, floats from 0 to 1, or uint16")
    return Image.fromarray((array[..., 0] if array.shape[2] == 1 else array).astype(np.uint8))


def _whole_levels(floats: np.ndarray) -> np.ndarray | None:
    """The 8-bit picture, if the floats are only a copy of one. However dull it is, it then reads the same."""
    if not 0 <= floats.min() <= floats.max() <= 255:
        return None
    levels = floats * np.float32(255 if floats.max() <= 1 else 1)
    whole = levels.round()
    return whole if np.abs(levels - whole).max() < 1e-3 else None


def _is_standardised(floats: np.ndarray) -> bool:
    """Such values are far below 0, or have a peak that fits neither 0 to 1 nor 0 to 255."""
    ranges = band_ranges(floats[..., :3], ~np.isfinite(floats[..., :3]))
    return ranges.min() < -max(ranges.max(), 1) / 4 or 1.5 < ranges.max() < 4


def _to_rgb(photo: Image.Image) -> Image.Image:
    """A copy."""
    if photo.mode.startswith(("I", "F")):  # Pillow would clip these values, not scale them
        photo = Image.fromarray(eight_bits(np.asarray(photo)[..., None])[..., 0])
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def photo_digest(photo: Image.Image) -> str:
    return digest(photo.size, photo.tobytes())
