"""Detecting in many photos: with progress, resumably, and past unreadable ones."""

import io
from collections.abc import Mapping
from pathlib import Path

from PIL import Image

from vocal.formats.detections import PhotoResult
from vocal.formats.drawing import with_detections
from vocal.formats.exports import drawing_file
from vocal.formats.photos import file_and_page, open_photo
from vocal.jobs.resume_file import ResumeFile
from vocal.jobs.search import Search, entry_of, result_of
from vocal.support.cache import digest
from vocal.support.errors import VocalError, warn
from vocal.support.outputs import OutputFolder
from vocal.support.pretrained import files_key
from vocal.support.progress import batches

_DRAWN_SIDE = 4096


def detect_photos(
    search: Search, photos: Mapping[str, Path], files: Mapping[str, str], out: OutputFolder, done: ResumeFile
) -> list[PhotoResult]:
    """Draw each readable photo into `out`, under its name in `files`. None is searched twice."""
    results = []
    for names in batches(list(photos), search.batch_size, "Detecting"):
        keys = {name: digest(search.key, photo_key(photos[name])) for name in names}
        stored, opened = {name: done.get(keys[name]) for name in names}, {}
        for name in names:
            try:
                if not (stored[name] and out.reuse(drawing_file(files[name]))):
                    opened[name] = named_photo(name, photos[name])
            except VocalError as error:
                warn(f"skipped {error}")
                del stored[name]
        new = [name for name in opened if not stored[name]]
        for name, found in zip(new, search([opened[name] for name in new]), strict=True):
            stored[name] = entry_of(opened[name], found)
            done.set(keys[name], stored[name])
        for name, entry in stored.items():
            results.append(result_of(name, entry))
            if name in opened:
                drawn = with_detections(opened[name], results[-1].detections, search.detector.names)
                drawn.thumbnail((_DRAWN_SIDE, _DRAWN_SIDE))
                drawn.save(jpeg := io.BytesIO(), "JPEG", quality=90)
                out.write(drawing_file(files[name]), jpeg.getvalue())
    if not results:
        raise VocalError("none of the photos could be read")
    return results


def photo_key(path: Path) -> str | None:
    file, page = file_and_page(path)
    return f"{files_key(file)}#{page or 1}" if file.is_file() else None


def named_photo(name: str, path: Path) -> Image.Image:
    require_text(name)
    return open_photo(path)


def require_text(name: str) -> None:
    """No export can hold a file name that is not Unicode."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise VocalError(f"{name!r}: rename it") from None
