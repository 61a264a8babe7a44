"""A TIFF's pages and their pixels, through tifffile."""

import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from vocal.formats.depth import eight_bits
from vocal.formats.encoded import Encoded, File, bytes_in, openable
from vocal.support.errors import VocalError, warn_once

MAX_PAGES = 50_000
MAX_BYTES = 2_400_000_000  # of one page, decoded: the largest photo in four bands of floats
_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SLIDES = {"bif", "ndpi", "philips", "qpi", "scn", "svs"}  # scanners leave their smaller copies unmarked
_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_BAND_COLOUR = re.compile(r'sample="(\d+)" role="colorinterp">(\w+)<')  # in GDAL's metadata
_ROUNDING = 5e-6  # of a number that is written with six digits
_EXTREME = 1e30  # a no-data value past it stands for the end of a float's range, however it is rounded

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # faults that matter are reported here


def is_tiff(path: File) -> bool:
    return bytes_in(path, 4) in _SIGNATURES


def page_offsets(path: File) -> tuple[int, ...]:
    """Where each page starts. Thumbnails, pyramid levels and masks are no pages."""
    if isinstance(path, Encoded):
        return _page_offsets.__wrapped__(path, None)
    status = (file := Path(path)).stat()
    return _page_offsets(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=16)  # or reading every page would take time by the square of their number
def _page_offsets(path: File, _version: object) -> tuple[int, ...]:
    with TiffFile(openable(path)) as tiff:
        if _SLIDES & tiff.flags:
            return tuple(page.offset for page in tiff.series[0].pages if page is not None)
        stored = _directories(tiff, path)
        if not stored:
            raise ValueError("it has no page")
        if len(stored) == 1 and (tiff.is_imagej or tiff.is_shaped or tiff.is_stk):
            _require_listed_pages(tiff, path)
        return tuple(offset for offset, is_page in stored.items() if is_page) or (next(iter(stored)),)


def _directories(tiff: TiffFile, path: File) -> dict[int, bool]:
    """Whether each is a page, by offset. tifffile's own list ends without a word where a file is cut off."""
    found: dict[int, bool] = {}
    file, layout = tiff.filehandle, tiff.tiff
    offset = tiff.pages.first.offset if tiff.pages else 0
    while offset and offset not in found:
        if len(found) == MAX_PAGES:
            raise VocalError(f"{path}: more than the limit of {MAX_PAGES:,} pages")
        try:
            page = _page_at(tiff, offset)
            found[offset] = not (page.is_reduced or page.is_mask or page.photometric == PHOTOMETRIC.MASK)
            file.seek(offset)
            (tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
            file.seek(tags * layout.tagsize, 1)
            (offset,) = struct.unpack(layout.offsetformat, file.read(layout.offsetsize))
        except (ValueError, struct.error):
            warn_once(f"{path}: the TIFF is cut off or damaged after page {sum(found.values())}")
            break
    return found


def _require_listed_pages(tiff: TiffFile, path: File) -> None:
    """ImageJ and MetaMorph may store a whole stack behind its first page."""
    if (count := tiff.series[0].size // tiff.pages.first.size) > 1:
        raise VocalError(f"{path}: its {count} pictures are not stored as pages; save them as single files")


def _page_at(tiff: TiffFile, offset: int) -> TiffPage:
    tiff.filehandle.seek(offset)
    return TiffPage(tiff, index=0)


@contextmanager
def opened_page(path: File, offset: int) -> Iterator[TiffPage]:
    with TiffFile(openable(path)) as tiff:
        yield _page_at(tiff, offset)


def picture_of(page: TiffPage, path: File) -> Image.Image | None:
    """In 8 bits, and unturned. None for what tifffile does not turn into RGB, such as Lab."""
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    is_rgb = page.photometric == PHOTOMETRIC.RGB or (is_jpeg and page.shaped[0] == 1)
    if not is_rgb and page.photometric not in (*_GREYS, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
        return None
    samples = _samples(page, path)
    first_extra = samples.shape[2] - len(page.extrasamples)
    alphas = [band for band, kind in enumerate(page.extrasamples, first_extra) if kind in _ALPHAS]
    bands = _shown_bands(page, path, [band for band in range(samples.shape[2]) if band not in alphas])
    colour = _colour(page, shown := samples[..., bands])
    no_data = _no_data(page, shown)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        inks = colour if colour.dtype == np.uint8 else (colour >> page.bitspersample - 8).astype(np.uint8)
        colour = np.array(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()).convert("RGB"))
    pixels = eight_bits(colour, samples[..., alphas[0]] if alphas else None, no_data)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., : len(bands)] ^= 255
    pixels[no_data.all(axis=2), : colour.shape[2]] = 0
    mode = "L" if colour.shape[2] == 1 else "RGB"
    if not alphas:
        return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    premultiplied = page.extrasamples[alphas[0] - first_extra] == EXTRASAMPLE.ASSOCALPHA
    stored = Image.frombytes(mode + ("a" if premultiplied else "A"), pixels.shape[1::-1], pixels.tobytes())
    return stored.convert(mode + "A")


def _samples(page: TiffPage, path: File) -> np.ndarray:
    """(H, W, bands), whether they are stored pixel by pixel or band after band."""
    if page.imagedepth > 1:
        raise VocalError(f"{path}: its {page.imagedepth} slices are not stored as pages; save them as such")
    if max(page.size, math.prod(page.chunks)) * max(page.bitspersample // 8, 1) > MAX_BYTES:
        raise VocalError(f"{path}: its bands take more than the limit of {MAX_BYTES / 10**9} GB")
    # tifffile would fill in what is missing. Plain pixels fail by themselves, and may misstate their size.
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    cut_off = max(ends) > page.parent.filehandle.size or len(page.dataoffsets) < math.prod(page.chunked)
    if cut_off and not page.is_contiguous:
        raise ValueError("it is cut off")
    planes = page.asarray(squeeze=False)[:, 0]
    if planes.dtype.kind not in "buif":
        raise ValueError(f"its values are {planes.dtype}")
    return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)


def _shown_bands(page: TiffPage, path: File, bands: list[int]) -> list[int]:
    """Map programs tag any number of bands as grey, and may say elsewhere which is which."""
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return bands[:4]
    named = {name: int(band) for band, name in _BAND_COLOUR.findall(str(page.tags.valueof("GDAL_METADATA")))}
    if {"Red", "Green", "Blue"} <= named.keys():
        return [named["Red"], named["Green"], named["Blue"]]
    shown = bands[:3] if len(bands) >= 3 else bands[:1]
    if shown != bands and page.photometric in _GREYS:
        warn_once(f"{path}: only the first {len(shown)} of its {len(bands)} bands are read")
    return shown


def _colour(page: TiffPage, samples: np.ndarray) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return palette.T.astype(np.uint8).take(samples[..., 0], axis=0)
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        return samples.astype(np.uint8) * (255 // (2**page.bitspersample - 1))
    return samples


def _no_data(page: TiffPage, samples: np.ndarray) -> np.ndarray:
    """Which samples have the declared value. `page.nodata` is 0 where there is none, or it does not fit."""
    try:
        (text,) = set(str(page.tags.valueof("GDAL_NODATA")).replace(",", ".").split())  # or one a band
        value = float(text)
    except ValueError:  # none, or a spelling of NaN or infinity, which are never data
        value = math.nan
    with np.errstate(over="ignore"):
        if abs(value) > _EXTREME:
            return samples > _EXTREME if value > 0 else samples < -_EXTREME
        slack = _ROUNDING * abs(value)
        return (samples >= value - slack) & (samples <= value + slack) | ~np.isfinite(samples)
