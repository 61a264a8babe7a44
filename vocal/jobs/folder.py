"""Detecting in many photos: with progress, resumably, and past unreadable ones."""

import io
import json
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from PIL import Image

from vocal.detector import Detector, draw
from vocal.formats.detections import PhotoResult, detection_of
from vocal.formats.exports import drawing_file
from vocal.formats.fonts import installed_fonts
from vocal.formats.photos import open_photo
from vocal.support.cache import digest, feature_cache
from vocal.support.errors import VocalError, warn
from vocal.support.outputs import OutputFolder, hash_of
from vocal.support.pretrained import files_key
from vocal.support.progress import batches
from vocal.support.runtime import photos_per_batch

_DRAWN_SIDE = 4096


def detect_photos(
    detector: Detector,
    photos: Mapping[str, Path],
    threshold: float | None,
    all_labels: bool,
    out: OutputFolder,
) -> list[PhotoResult]:
    """Draw each readable photo into `out`. One that is unchanged since its drawing is not opened again."""
    results, journal = [], feature_cache()
    run = digest(detector._key, threshold, all_labels, installed_fonts())  # a new font may draw a name better
    for names in batches(list(photos), photos_per_batch(), "Detecting"):
        inputs = {name: (run, files_key(photos[name]) if photos[name].is_file() else None) for name in names}
        stored = {name: journal.get(digest(inputs[name], out.own_hash(drawing_file(name)))) for name in names}
        opened = {
            name: photo for name in names if not stored[name] and (photo := _readable(name, photos[name]))
        }
        detector._look_ahead(list(opened.values()))
        for name, photo in opened.items():
            found = detector.detect(photo, threshold, all_labels=all_labels)
            drawn = draw(photo, found)
            drawn.thumbnail((_DRAWN_SIDE, _DRAWN_SIDE))
            drawn.save(jpeg := io.BytesIO(), "JPEG", quality=90)
            out.write(drawing_file(name), jpeg.getvalue())
            stored[name] = entry = json.dumps([*photo.size, list(map(astuple, found))]).encode()
            journal.set(digest(inputs[name], hash_of(jpeg.getvalue())), entry)
        results += [_result(name, entry) for name, entry in stored.items() if entry]
    if not results:
        raise VocalError("none of the photos could be read")
    return results


def _readable(name: str, path: Path) -> Image.Image | None:
    try:
        name.encode()
        return open_photo(path)
    except (VocalError, UnicodeEncodeError) as error:
        warn(f"skipped {error}" if isinstance(error, VocalError) else f"skipped {name!r}: rename it")
        return None


def _result(name: str, entry: bytes) -> PhotoResult:
    width, height, rows = json.loads(entry)
    return PhotoResult(name, width, height, list(map(detection_of, rows)))
