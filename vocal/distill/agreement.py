"""The student beside its teacher, on photos that it did not train on."""

import io
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import polars as pl
import torch
from PIL import Image, ImageOps

from vocal.detector import Detector, draw
from vocal.distill.pool import Labelled
from vocal.evaluation.average_precision import Scorer
from vocal.evaluation.matching import matched
from vocal.formats.datasets.tables import BOXES, DETECTIONS, IMAGES

_THRESHOLDS = [step / 20 for step in range(3, 13)]
_USUAL_THRESHOLD, _FEWEST_OBJECTS = 0.35, 20  # fewer cannot choose one
_SHEET_PHOTOS, _SHEET_COLUMNS, _CELL = 12, 4, (480, 360)


@dataclass(frozen=True)
class Agreement:
    objects: int  # the teacher's, with the user's
    ap50: float | None
    f1: float | None
    threshold: float  # at which they agree best
    seconds: float  # for a photo of 640 x 480


def agreement(student: Detector, photos: Sequence[Labelled]) -> Agreement:
    images, truth, found = [], [], []
    for image_id, photo in enumerate(photos):
        picture = photo.picture()
        images.append({"image_id": image_id, "width": picture.width, "height": picture.height})
        for row in photo.sure:
            x1, y1, x2, y2 = (row[:4] * torch.tensor(picture.size * 2)).tolist()
            truth.append((image_id, int(row[4]), x1, y1, x2, y2, (x2 - x1) * (y2 - y1), False, None))
        found += [
            (image_id, student.names.index(one.name), one.score, *one.box, None)
            for one in student.detect(picture, 0)
        ]
    seconds = median(_seconds(student, photos[0].picture().resize((640, 480))) for _ in range(9))
    if not truth or not found:
        nothing = 0.0 if truth else None
        return Agreement(len(truth), nothing, nothing, _USUAL_THRESHOLD, seconds)
    boxes, detections = (
        pl.DataFrame(truth, BOXES, orient="row"),
        pl.DataFrame(found, DETECTIONS, orient="row"),
    )
    scorer = Scorer(pl.DataFrame(images, IMAGES), boxes, list(range(len(student.names))), "box", 300)
    judged = matched(detections.filter(pl.col("score") > min(_THRESHOLDS)), boxes)[0]

    def f1(threshold: float) -> float:
        hits = judged.filter(pl.col("score") > threshold)["hit"]
        return 200 * int(hits.sum()) / (len(hits) + len(truth))

    best = max(_THRESHOLDS, key=lambda one: (f1(one), -abs(one - _USUAL_THRESHOLD)))
    best = best if len(truth) >= _FEWEST_OBJECTS else _USUAL_THRESHOLD
    return Agreement(len(truth), fmean(scorer.score(detections.lazy())["AP50"]), f1(best), best, seconds)


def sheet(student: Detector, photos: Sequence[Labelled]) -> bytes:
    """A JPEG of some of them, with the student's boxes."""
    shown, (width, height) = photos[:_SHEET_PHOTOS], _CELL
    columns = min(_SHEET_COLUMNS, len(shown))
    page = Image.new("RGB", (width * columns, height * math.ceil(len(shown) / columns)))
    for place, photo in enumerate(shown):
        picture = photo.picture()
        cell = ImageOps.pad(draw(picture, student.detect(picture)), _CELL)
        page.paste(cell, (width * (place % columns), height * (place // columns)))
    page.save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()


def _seconds(student: Detector, picture: Image.Image) -> float:
    started = time.perf_counter()
    student.detect(picture)
    return time.perf_counter() - started
