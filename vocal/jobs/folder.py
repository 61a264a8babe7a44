"""Detecting in many photos: with progress, resumably, and past unreadable ones."""

import io
import json
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from vocal.detector import Detector, draw
from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.exports import drawing_file
from vocal.formats.fonts import installed_fonts
from vocal.formats.photos import open_photo
from vocal.support.cache import digest, feature_cache
from vocal.support.errors import VocalError, warn
from vocal.support.outputs import OutputFolder, hash_of
from vocal.support.pretrained import files_key
from vocal.support.progress import progress

_DRAWN_SIDE = 4096


def detect_photos(
    detector: Detector, photos: Mapping[str, Path], threshold: float | None, out: OutputFolder
) -> list[PhotoResult]:
    """Draw each readable photo into `out`. One that is unchanged since its drawing is not opened again."""
    results, journal = [], feature_cache()
    run = digest(detector._key, threshold, installed_fonts())  # a new font may draw a name better
    for name, path in progress(photos.items(), "Detecting"):
        drawing, inputs = drawing_file(name), (run, files_key(path) if path.is_file() else None)
        stored = journal.get(digest(inputs, out.own_hash(drawing)))
        if stored is None:
            try:
                name.encode()
                photo = open_photo(path)
            except (VocalError, UnicodeEncodeError) as error:
                warn(f"skipped {error}" if isinstance(error, VocalError) else f"skipped {name!r}: rename it")
                continue
            found = detector.detect(photo, threshold)
            drawn = draw(photo, found)
            drawn.thumbnail((_DRAWN_SIDE, _DRAWN_SIDE))
            drawn.save(jpeg := io.BytesIO(), "JPEG", quality=90)
            out.write(drawing, jpeg.getvalue())
            stored = json.dumps([*photo.size, list(map(astuple, found))]).encode()
            journal.set(digest(inputs, hash_of(jpeg.getvalue())), stored)
        width, height, rows = json.loads(stored)
        results.append(
            PhotoResult(name, width, height, [Detection(n, score, tuple(box)) for n, score, box in rows])
        )
    if not results:
        raise VocalError("none of the photos could be read")
    return results
