"""A detector over a dataset's scored photos, against their labels."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import polars as pl

from vocal.classes import name_keys
from vocal.detector import Detector
from vocal.evaluation.average_precision import Scorer
from vocal.evaluation.matching import matched
from vocal.formats.datasets.tables import DETECTIONS, Dataset, photo_of
from vocal.support.errors import VocalError, abridge
from vocal.support.progress import batches

_FLOOR = 0.001
_DETECTIONS_PER_CLASS, _DETECTIONS_PER_PHOTO = 300, 3000  # COCO's 100 would cap the recall in a crowded photo


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]  # evaluation.json
    detections: pl.DataFrame  # above their class's threshold, and
    objects: pl.DataFrame  # the labelled objects, as `matched` gives them
    candidates: pl.DataFrame  # the detections at any threshold
    truth: pl.DataFrame  # the objects with the crowds


def evaluate_detector(detector: Detector, dataset: Dataset) -> Evaluation:
    """Classes are matched by name. Accuracies are in percent."""
    images, names = dataset.images.filter("scored"), [entry.name for entry in dataset.vocabulary]
    own = own_names(detector, names)
    found, all_labels = _detections(detector, images, {own[n]: i for i, n in enumerate(names) if n in own})
    truth = dataset.boxes.join(images, on="image_id", how="semi", maintain_order="left")
    by_name, threshold = detector.thresholds, detector.threshold
    thresholds = [by_name[own[name]] if name in own else threshold for name in names]
    least = pl.lit(pl.Series(thresholds, dtype=pl.Float32)).gather("class_id")
    detections, objects = matched(found.filter(pl.col("score") > least), truth)
    scorer = Scorer(images, truth, list(range(len(names))), "box", _DETECTIONS_PER_CLASS)
    accuracy = scorer.score(found.lazy()).join(
        scorer.score(all_labels.lazy()).select("class_id", AP50_all_labels="AP50"), on="class_id"
    )
    by_class = {
        name: _figures(*(table.filter(class_id=class_id) for table in (accuracy, detections, objects)))
        | {"threshold": thresholds[class_id]}
        for class_id, name in enumerate(names)
    }
    setting = {"threshold": threshold, "photos": len(images), "doubts": detector.doubts, "classes": by_class}
    return Evaluation(_figures(accuracy, detections, objects) | setting, detections, objects, found, truth)


def own_names(detector: Detector, names: list[str]) -> dict[str, str]:
    """The detector's spelling of those of a dataset's `names` that it has."""
    key_of = name_keys(names, detector.names)
    spelt = {key_of(name): name for name in detector.names}
    if not (own := {name: spelt[key_of(name)] for name in names if key_of(name) in spelt}):
        raise VocalError(f"the bank has none of the dataset's classes, which are {abridge(names, 20)}")
    return own


def _detections(
    detector: Detector, images: pl.DataFrame, class_of: dict[str, int]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """As users get them, and with all labels."""
    tables: dict[bool, list[pl.DataFrame]] = {False: [], True: []}
    for rows in batches(images.rows(named=True), detector.batch_size, "Detecting"):
        photos = list(map(photo_of, rows))
        for all_labels, parts in tables.items():
            for row, found in zip(
                rows, detector.detect_many(photos, _FLOOR, all_labels=all_labels), strict=True
            ):
                cells = [
                    (row["image_id"], class_of[d.name], d.score, *d.box, None)
                    for d in found[:_DETECTIONS_PER_PHOTO]
                    if d.name in class_of
                ]
                parts.append(pl.DataFrame(cells, DETECTIONS, orient="row"))
    return pl.concat(tables[False]), pl.concat(tables[True])


def _figures(accuracy: pl.DataFrame, detections: pl.DataFrame, objects: pl.DataFrame) -> dict[str, Any]:
    """AP is a mean over the classes; the rest count boxes."""

    def ratio(part: float, whole: int) -> float | None:
        return round(part / whole, 2) if whole else None

    hits, keys = int(detections["hit"].sum()), ("AP", "AP50", "AP50_all_labels")
    return {key: round(fmean(accuracy[key]), 2) if len(accuracy) else None for key in keys} | {
        "precision": ratio(100 * hits, len(detections)),
        "recall": ratio(100 * hits, len(objects)),
        "F1": ratio(200 * hits, len(detections) + len(objects)),
        "boxes_per_object": ratio(len(detections), len(objects)),
        "objects": len(objects),
    }
