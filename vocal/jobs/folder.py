"""Detecting in many photos: with progress, resumably, and past unreadable ones."""

import io
from collections.abc import Mapping
from pathlib import Path

from PIL import Image

from vocal.formats.detections import PhotoResult
from vocal.formats.drawing import with_detections
from vocal.formats.exports import drawing_file
from vocal.formats.fonts import installed_fonts
from vocal.formats.photos import open_photo
from vocal.jobs.search import Search, entry_of, result_of
from vocal.support.cache import digest, feature_cache
from vocal.support.errors import VocalError, warn
from vocal.support.outputs import OutputFolder, hash_of
from vocal.support.pretrained import files_key
from vocal.support.progress import batches

_DRAWN_SIDE = 4096


def detect_photos(search: Search, photos: Mapping[str, Path], out: OutputFolder) -> list[PhotoResult]:
    """Draw each readable photo into `out`. One that is unchanged since its drawing is not opened again."""
    results, journal = [], feature_cache()
    run = digest(search.key, installed_fonts())  # a new font may draw a name better
    for names in batches(list(photos), search.batch_size, "Detecting"):
        inputs = {name: (run, photo_key(photos[name])) for name in names}
        stored = {name: journal.get(digest(inputs[name], out.own_hash(drawing_file(name)))) for name in names}
        opened = {}
        for name in (name for name in names if not stored[name]):
            try:
                opened[name] = named_photo(name, photos[name])
            except VocalError as error:
                warn(f"skipped {error}")
        for (name, photo), found in zip(opened.items(), search(list(opened.values())), strict=True):
            drawn = with_detections(photo, found, search.detector.names)
            drawn.thumbnail((_DRAWN_SIDE, _DRAWN_SIDE))
            drawn.save(jpeg := io.BytesIO(), "JPEG", quality=90)
            out.write(drawing_file(name), jpeg.getvalue())
            stored[name] = entry = entry_of(photo, found)
            journal.set(digest(inputs[name], hash_of(jpeg.getvalue())), entry)
        results += [result_of(name, entry) for name, entry in stored.items() if entry]
    if not results:
        raise VocalError("none of the photos could be read")
    return results


def photo_key(path: Path) -> str | None:
    return files_key(path) if path.is_file() else None


def named_photo(name: str, path: Path) -> Image.Image:
    require_text(name)
    return open_photo(path)


def require_text(name: str) -> None:
    """No export can hold a file name that is not Unicode."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise VocalError(f"{name!r}: rename it") from None
