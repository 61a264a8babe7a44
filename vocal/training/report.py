"""What a run tells at its end."""

import io
import math
import time
from collections.abc import Sequence
from statistics import median

from PIL import Image, ImageOps

from vocal.detector import Detector, draw
from vocal.training.labels import Labelled
from vocal.training.validation import FEWEST_OBJECTS, FEWEST_PHOTOS, Accuracy

TOO_FEW = (
    "There are too few labelled photos to tell its accuracy, or to find its best threshold. That takes "
    f"{FEWEST_PHOTOS} photos with {FEWEST_OBJECTS} objects besides those for training; "
    "see `vocal evaluate --bank`."
)
_SHEET_PHOTOS, _SHEET_COLUMNS, _CELL = 12, 4, (480, 360)
_TIMED_SECONDS, _MOST_TIMINGS = 2.0, 9


def comparison(size: str, own: Accuracy, banks: Accuracy) -> list[str]:
    lines = [
        f"  {title:<6} AP50 {one.ap50:5.1f}   AP {one.ap:5.1f}   F1 {one.f1:5.1f}"
        for title, one in ((size, own), ("bank", banks))
    ]
    worse = [
        title for title, lag in (("AP50", banks.ap50 - own.ap50), ("AP", banks.ap - own.ap)) if lag >= 0.05
    ]
    return lines + [f"The trained detector is worse than the bank in {' and '.join(worse)}."] * bool(worse)


def milliseconds(detector: Detector, photo: Labelled) -> float:
    """For that photo at 640 x 480, without the cache."""
    picture, times = photo.picture().resize((640, 480)), list[float]()
    while len(times) < 2 or (sum(times) < _TIMED_SECONDS and len(times) < _MOST_TIMINGS):
        started = time.perf_counter()
        next(detector.detect_many([picture], cache=False))
        times.append(time.perf_counter() - started)
    return 1000 * median(times[1:])


def sheet(detector: Detector, photos: Sequence[Labelled]) -> bytes:
    """A JPEG of some of them, with the detector's boxes."""
    shown, (width, height) = photos[:_SHEET_PHOTOS], _CELL
    columns = min(_SHEET_COLUMNS, len(shown))
    page = Image.new("RGB", (width * columns, height * math.ceil(len(shown) / columns)))
    for place, photo in enumerate(shown):
        picture = photo.picture()
        cell = ImageOps.pad(draw(picture, detector.detect(picture)), _CELL)
        page.paste(cell, (width * (place % columns), height * (place // columns)))
    page.save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()
