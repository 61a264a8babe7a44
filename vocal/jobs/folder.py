"""Detecting in many photos: with progress, resumably, and past unreadable ones."""

import json
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from vocal.detector import Detector, draw
from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.photos import open_photo
from vocal.jobs.photo_list import DRAWN
from vocal.support.cache import digest, feature_cache
from vocal.support.errors import VocalError, warn
from vocal.support.files import replacing
from vocal.support.pretrained import model_key
from vocal.support.progress import progress

_DRAWN_SIDE = 4096


def detect_photos(
    detector: Detector, photos: Mapping[str, Path], threshold: float | None, out: Path
) -> list[PhotoResult]:
    """Draw each readable photo into `out`. One that is unchanged since its drawing is not opened again."""
    results, journal = [], feature_cache()
    for name, path in progress(photos.items(), "Detecting"):
        drawing = (
            out.absolute() / DRAWN / (name if path.suffix.lower() in (".jpg", ".jpeg") else f"{name}.jpg")
        )
        inputs = detector._key, threshold, model_key(str(path))
        stored = journal.get(digest(inputs, model_key(str(drawing))))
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
            with replacing(drawing) as scratch:
                drawn.save(scratch, "JPEG", quality=90)
            stored = json.dumps([*photo.size, list(map(astuple, found))])
            journal.set(digest(inputs, model_key(str(drawing))), stored)
        width, height, rows = json.loads(stored)
        results.append(
            PhotoResult(name, width, height, [Detection(n, score, tuple(box)) for n, score, box in rows])
        )
    if not results:
        raise VocalError("none of the photos could be read")
    return results
