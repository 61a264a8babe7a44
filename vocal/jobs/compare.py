"""Several detectors on the same photos: their differences, and the time that each takes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vocal.detector import Detector
from vocal.evaluation.bootstrap import interval, photo_counts, resampled_ap50
from vocal.formats.datasets.tables import Dataset, photo_of
from vocal.jobs.diagnose import photo_groups
from vocal.jobs.evaluate import Evaluation, evaluate_detector
from vocal.jobs.evaluate_warnings import with_warnings

_TIMED_PHOTOS = 4


def compared(
    banks: list[Path],
    first: Detector,
    evaluation: Evaluation,
    load: Callable[[Path], Detector],
    dataset: Dataset,
) -> list[dict[str, Any]]:
    """Each bank's figures. The `first` has its `evaluation` already, and the others are loaded in turn."""

    def measured(bank: Path, detector: Detector) -> dict[str, Any]:
        evaluations.append(evaluation if detector is first else evaluate_detector(detector, dataset))
        figures = with_warnings(evaluations[-1].figures, detector, dataset, is_bank=True)
        return {"bank": str(bank), "milliseconds": _milliseconds(detector, dataset)} | figures

    evaluations: list[Evaluation] = []
    rows = [measured(bank, load(bank) if place else first) for place, bank in enumerate(banks)]
    return [
        row | {"less_first": less} for row, less in zip(rows, differences(evaluations, dataset), strict=True)
    ]


def _milliseconds(detector: Detector, dataset: Dataset) -> float:
    """For a scored photo that is decoded already, with no cache, and after one that loads the networks."""
    images = dataset.images.filter("scored")
    count = max(_TIMED_PHOTOS, detector.batch_size)
    photos = [photo_of(row) for row in images.gather_every(-(-len(images) // count)).rows(named=True)]
    next(detector.detect_many(photos[:1], cache=False))
    started = time.perf_counter()
    searched = sum(1 for _ in detector.detect_many(photos, cache=False))
    return round(1000 * (time.perf_counter() - started) / searched, 1)


def differences(evaluations: list[Evaluation], dataset: Dataset) -> list[dict[str, Any] | None]:
    """Each one's AP50 and F1 less the first's, with a 95% interval. All get the same draws of the photos."""
    images = dataset.images.filter("scored")
    groups = photo_groups(images)
    counts = photo_counts(int(groups.max()) + 1)[:, groups]
    first, *others = (
        {"AP50": resampled_ap50(one.candidates, images, one.truth, counts), "F1": _f1(one, images, counts)}
        for one in evaluations
    )
    return [None] + [
        {
            key: {"difference": round(one.figures[key] - evaluations[0].figures[key], 2)}
            | interval(drawn[key] - first[key] if groups.any() else None)
            for key in drawn
        }
        for one, drawn in zip(evaluations[1:], others, strict=True)
    ]


def _f1(evaluation: Evaluation, images: pl.DataFrame, counts: np.ndarray) -> np.ndarray:
    """(B,) in percent, for `counts` (B, P) of the `images`."""
    place = pl.col("image_id").replace_strict(images["image_id"], range(len(images)), return_dtype=pl.Int64)
    hits, boxes, objects = (
        counts @ np.bincount(table.select(place).to_series().to_numpy(), minlength=len(images))
        for table in (evaluation.detections.filter("hit"), evaluation.detections, evaluation.objects)
    )
    return 200 * hits / np.maximum(boxes + objects, 1)
