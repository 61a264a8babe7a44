"""Why each class of an evaluation errs, its best threshold, and what to do about it."""

import os
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import polars as pl

from vocal.detector import Detector
from vocal.evaluation.advice import Advice, Step, advise
from vocal.evaluation.best_threshold import Tuned, gain_of, tuned
from vocal.evaluation.errors import ap50_gains, error_counts, likely_missing_labels
from vocal.evaluation.held_out import FEWEST_OBJECTS
from vocal.evaluation.matching import Error, matched
from vocal.formats.datasets.near_identical import groups_of
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.jobs.evaluate import Evaluation, own_names

TIGHT_IOU = 0.75
_MOST_LISTED, _FEWEST_GROUPS = 200, 10


@dataclass(frozen=True)
class Diagnosis:
    figures: dict[str, Any]  # the evaluation's, and those of the diagnosis
    evaluation: Evaluation
    candidates: pl.DataFrame  # the evaluation's, as `matched` gives them
    suspects: pl.DataFrame  # its detections that are likely missing labels
    advice: dict[str, Advice]  # for the classes that have errors, weakest first
    ranked: list[str]  # the classes that have an object, weakest first

    @property
    def better_thresholds(self) -> dict[str, float]:
        rows = self.figures["classes"].items()
        return {
            name: row["best_threshold"] for name, row in rows if row["best_threshold"] != row["threshold"]
        }

    def rival_of(self, class_id: int) -> int | None:
        """The class that it is most confused with, in either direction, with boxes weighed by their score."""
        confused = self.candidates.drop_nulls("really")
        sides = [
            confused.filter(pl.col(ours) == class_id).select("score", rival=theirs)
            for ours, theirs in (("class_id", "really"), ("really", "class_id"))
        ]
        weights = pl.concat(sides).group_by("rival").sum().sort("score", "rival")
        return weights["rival"][-1] if len(weights) else None


def diagnose(detector: Detector, dataset: Dataset, evaluation: Evaluation) -> Diagnosis:
    images, rows = dataset.images.filter("scored"), evaluation.figures["classes"]
    candidates, objects = matched(evaluation.candidates, evaluation.truth)
    gains, group_of = ap50_gains(candidates, objects), photo_groups(images)
    group = pl.col("image_id").replace_strict(images["image_id"], group_of, return_dtype=pl.Int64)
    grouped = [table.with_columns(group=group) for table in (candidates, objects)]
    examples, labelled = _examples(detector, dataset), training_boxes(dataset)["class_id"]

    classes, advice, tunings = {}, {}, list[Tuned]()
    for class_id, (name, row) in enumerate(rows.items()):
        boxes, wanted = (table.filter(class_id=class_id) for table in grouped)
        tunings.append(tuning := tuned(boxes, wanted, int(group_of.max()) + 1, row["threshold"]))
        row = row | _errors(evaluation, class_id, gains.get(class_id))
        row |= {"best_threshold": tuning.threshold, "threshold_gain": tuning.gain}
        unused = int((labelled == class_id).sum()) - examples[class_id]
        if row["objects"] and (one := _advice(row, examples[class_id], unused, bool(detector.summary))):
            advice[name] = one
        said = {"cause": advice[name].cause, "step": advice[name].step} if name in advice else None
        classes[name] = row | {"examples": examples[class_id], "advice": said}

    def weakness(name: str) -> tuple[float, ...]:
        return rows[name]["objects"] < FEWEST_OBJECTS, *(rows[name][key] for key in ("F1", "AP50", "AP"))

    ranked = sorted((name for name in rows if rows[name]["objects"]), key=weakness)
    suspects, names = likely_missing_labels(evaluation.detections), list(rows)
    mean_gains = {kind: fmean(one[kind] for one in gains.values()) for kind in map(str, Error)}
    figures = (evaluation.figures | _errors(evaluation, None, mean_gains)) | {
        "threshold_gain": gain_of(tunings),
        "weakest": ranked[0],
        "classes": classes,
        "missing_labels": [
            {"photo": path, "class": names[i], "score": round(score, 3), "box": [round(c, 1) for c in box]}
            for path, i, score, *box in _with_names(suspects.head(_MOST_LISTED), dataset)
        ],
    }
    in_order = {name: advice[name] for name in ranked if name in advice}
    return Diagnosis(figures, evaluation, candidates, suspects, in_order, ranked)


def photo_groups(images: pl.DataFrame) -> np.ndarray:
    """(P,): a number from 0 up, which near-identical photos share. They are no independent tests."""
    paths = list(map(Path, images["path"]))
    groups = groups_of(paths, len(paths) // _FEWEST_GROUPS, warns=False)
    number_of = {path: number for number, group in enumerate(groups) for path in group}
    return np.array([number_of[path] for path in paths])


def training_boxes(dataset: Dataset) -> pl.DataFrame:
    """With their photos' columns."""
    return dataset.boxes.filter(crowd=False).join(dataset.images.filter("train"), on="image_id")


def has_other_examples(detector: Detector, dataset: Dataset) -> bool:
    """Whether it has learnt from a photo that is not the dataset's, going by the file's name."""
    files = {Path(path).name for path in dataset.images["path"]}
    labels = (label for listed in detector.examples.values() for label in listed)
    return any(label.rpartition(" [")[0] not in files for label in labels)


def fits_badly(row: dict[str, Any]) -> bool:
    """Whether a class's AP is far under its AP50 because most of its hits are loose."""
    return bool(row["IoU"]) and row["IoU"] < TIGHT_IOU and row["AP"] < row["AP50"] / 2


def _examples(detector: Detector, dataset: Dataset) -> list[int]:
    """By class id. A trained detector does not list them, so it is taken to have had the training boxes."""
    names, listed = [entry.name for entry in dataset.vocabulary], detector.examples
    own = own_names(detector, names)
    if detector.summary:
        counts = np.bincount(training_boxes(dataset)["class_id"].to_numpy(), minlength=len(names))
        return [int(count) * (name in own) for name, count in zip(names, counts, strict=True)]
    return [len(listed[own[name]]) if name in own else 0 for name in names]


def _errors(evaluation: Evaluation, class_id: int | None, gains: dict[str, float] | None) -> dict[str, Any]:
    hits = evaluation.detections.filter("hit")
    ious = (hits if class_id is None else hits.filter(class_id=class_id))["iou"]
    return {
        "IoU": round(cast(float, ious.median()), 3) if len(ious) else None,
        "loose_hits": int((ious < TIGHT_IOU).sum()),
        "errors": error_counts(evaluation.detections, evaluation.objects, class_id),
        "AP50_gains": gains and {kind: round(gain, 2) for kind, gain in gains.items()},
    }


def _advice(row: dict[str, Any], examples: int, unused: int, is_trained: bool) -> Advice | None:
    found = round(row["recall"] * row["objects"] / 100)
    gain = row["threshold_gain"] if row["best_threshold"] != row["threshold"] else 0
    advice = advise(row["errors"], found, examples, gain, gains=row["AP50_gains"], unused=unused)
    if not advice and fits_badly(row):
        advice = advise({Error.LOOSE: row["loose_hits"]}, found - row["loose_hits"], examples, unused=unused)
    if advice and is_trained and advice.step in (Step.TRAIN, Step.UNUSED):
        return Advice(advice.cause, Step.TRAIN if unused else Step.EXAMPLES)
    return advice


def _with_names(detections: pl.DataFrame, dataset: Dataset) -> list[tuple[Any, ...]]:
    paths = dataset.images.select("image_id", path=pl.Series(dataset_names(dataset)))
    return detections.join(paths, on="image_id", maintain_order="left")[
        "path", "class_id", "score", *CORNERS
    ].rows()


def dataset_names(dataset: Dataset) -> list[str]:
    """Each photo's path from the folder that holds them all."""
    paths = list(map(Path, dataset.images["path"]))
    root = folder_of(paths)
    return [path.relative_to(root).as_posix() for path in paths]


def folder_of(photos: list[Path]) -> Path:
    return Path(os.path.commonpath([photo.parent for photo in photos]))
