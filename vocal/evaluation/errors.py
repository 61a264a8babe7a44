"""How many errors of each kind a class has, and the AP50 that mending them would gain, as in TIDE."""

import numpy as np
import polars as pl

from vocal.evaluation.bootstrap import average_precision, precision_envelope
from vocal.evaluation.matching import Error

_MENDABLE = [Error.LOOSE.value, Error.CONFUSED.value]
_ON_NOTHING = [Error.BACKGROUND.value, Error.BOTH.value]
_AS_A_HIT = 0.25  # the quantile of the hits' scores


def error_counts(detections: pl.DataFrame, objects: pl.DataFrame, class_id: int | None) -> dict[str, int]:
    """Of one class or of all, for tables from `matched`."""
    if class_id is not None:
        detections, objects = boxes_of(detections, objects, class_id), objects.filter(class_id=class_id)
    counts = dict(detections["kind"].value_counts().rows()) | {Error.MISSED.value: objects["missed"].sum()}
    return {kind.value: int(counts.get(kind, 0)) for kind in Error}


def boxes_of(detections: pl.DataFrame, objects: pl.DataFrame, class_id: int) -> pl.DataFrame:
    """A class's own, and those that give another name to one of its objects that is not found."""
    lost = pl.col("object").is_in(objects.filter(found=False, class_id=class_id)["object"].implode())
    return detections.filter((pl.col("class_id") == class_id) | (pl.col("really").is_not_null() & lost))


def ap50_gains(detections: pl.DataFrame, objects: pl.DataFrame) -> dict[int, dict[str, float]]:
    """By class and kind, in percent, with all other kinds left as they are. The gains do not add up.

    The best loose or confused box on an object that is not found becomes a hit. Other wrong boxes go, and so
    do missed objects.
    """
    unfound = objects.filter(~pl.col("found")).select("object", labelled="class_id")
    ranked = detections.select("class_id", "kind", "hit", "object").with_row_index("rank")
    mended = (
        ranked.filter(pl.col("kind").is_in(_MENDABLE))
        .unique("object", keep="first", maintain_order=True)
        .join(unfound, on="object")
        .with_columns(class_id="labelled", hit=True)
        .drop("labelled")
    )
    before, after = (table.partition_by("class_id", as_dict=True) for table in (ranked, mended))
    gains = {}
    for key, own in objects.group_by("class_id"):
        ours, theirs = before.get(key, ranked.clear()), after.get(key, mended.clear())
        now, gains[key[0]] = _ap50(ours, len(own)), dict[str, float]()
        for kind in map(str, Error):
            kept = pl.concat([ours.filter(pl.col("kind") != kind), theirs.filter(kind=kind)]).sort("rank")
            wanted = len(own) - (int(own["missed"].sum()) if kind == Error.MISSED else 0)
            gains[key[0]][kind] = max(0.0, _ap50(kept, wanted) - now)
    return gains


def precision_recall(detections: pl.DataFrame, objects: int) -> tuple[np.ndarray, np.ndarray]:
    """One class's recalls and interpolated precisions (H,), at each of its hits, best first."""
    hit = detections["hit"].to_numpy()
    found, precisions = precision_envelope(np.ones((1, len(hit)), int), hit)
    return found[0] / objects, precisions[0]


def confusions(detections: pl.DataFrame, objects: pl.DataFrame) -> dict[tuple[int | None, int | None], int]:
    """Counts by (labelled class, detected class), with None for no object and for no box.

    Each object and each box counts once, so a class's row sums to its objects and its column to its boxes.
    """
    unfound = pl.col("object").is_in(objects.filter(~pl.col("found"))["object"].implode())
    confused = pl.col("really").is_not_null() & unfound
    takes = pl.col("hit") | (confused & pl.when(confused).then("object").is_first_distinct())
    boxes = detections.select(pl.when(takes).then("object"), detected="class_id")
    pairs = objects.select("object", "class_id").join(boxes, on="object", how="full")
    return {
        (row, column): count for row, column, count in pairs.group_by("class_id", "detected").len().rows()
    }


def likely_missing_labels(detections: pl.DataFrame) -> pl.DataFrame:
    """The boxes on no labelled object that score as their class's hits do, best first."""
    usual = pl.col("score").filter("hit").quantile(_AS_A_HIT).over("class_id")
    return detections.filter(pl.col("kind").is_in(_ON_NOTHING), pl.col("score") >= usual)


def _ap50(ranked: pl.DataFrame, objects: int) -> float:
    """With no object left to find it is 100, where TIDE leaves the class out."""
    hit = ranked["hit"].to_numpy()
    return (
        100 * float(average_precision(np.ones((1, len(hit)), int), hit, np.array([objects]))[0])
        if objects
        else 100.0
    )
