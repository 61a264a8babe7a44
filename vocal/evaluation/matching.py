"""Which detections are right at IoU 0.5, and the kind of each error.

The kinds, and the order in which they are tried, are TIDE's (Bolya et al., 2020).
"""

from enum import StrEnum

import numpy as np
import polars as pl
from torch import Tensor
from torchvision.ops import box_iou

from vocal.formats.answered import share_within
from vocal.formats.datasets.corners import corners

MATCH_IOU, _BACKGROUND_IOU = 0.5, 0.1
HIT, _EXCUSED = "hit", "excused"


class Error(StrEnum):
    MISSED = "missed"  # an object without a box, not even a loose or a confused one
    LOOSE = "loose"  # on an object of its class, but under the IoU
    DUPLICATE = "duplicate"  # on an object that a better box has found
    CONFUSED = "confused"  # on an object of another class
    BOTH = "both"  # confused and loose: it only overlaps an object of another class
    BACKGROUND = "background"


def matched(detections: pl.DataFrame, truth: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The detections, best first, and the objects with their number `object` and `found`, by COCO's rules.

    The best detection takes an object first. One in a crowd of its class is neither right nor wrong, and is
    dropped. The others gain `hit`, `kind` (`HIT` or an `Error`), and the `object` that they lie on with their
    `iou`. `really` is the class of the object under a confused box. None of these depends on a threshold.
    """
    detections = detections.sort("score", descending=True, maintain_order=True)
    objects, crowds = truth.filter(~pl.col("crowd")).with_row_index("object"), truth.filter("crowd")
    ours, theirs, crowded = map(corners, (detections, objects, crowds))
    said, labelled, crowd_classes = (table["class_id"].to_numpy() for table in (detections, objects, crowds))
    kinds = np.full(len(detections), Error.BACKGROUND.value)
    places, ious = np.full(len(detections), -1), np.zeros(len(detections))
    objects_in, crowds_in, none = _rows_by_image(objects), _rows_by_image(crowds), np.zeros(0, int)
    for image_id, rows in _rows_by_image(detections).items():
        if len(own := objects_in.get(image_id, none)):
            same = said[rows, None] == labelled[own]
            kinds[rows], nearest, ious[rows] = kinds_of(box_iou(ours[rows], theirs[own]), same)
            places[rows] = np.where(kinds[rows] == Error.BACKGROUND, -1, own[nearest])
        if len(own := crowds_in.get(image_id, none)):
            inside = share_within(ours[rows], crowded[own]).numpy() * (said[rows, None] == crowd_classes[own])
            kinds[rows[(inside >= MATCH_IOU).any(1) & (kinds[rows] != HIT)]] = _EXCUSED
    judged = (
        detections.with_columns(kind=pl.Series(kinds, dtype=pl.String), object=places, iou=ious)
        .filter(pl.col("kind") != _EXCUSED)
        .with_columns(pl.col("object").cast(pl.UInt32, strict=False), hit=pl.col("kind") == HIT)
        .join(objects.select("object", really="class_id"), on="object", how="left", maintain_order="left")
        .with_columns(pl.when(kind=Error.CONFUSED.value).then("really"))
    )
    return judged, with_found(objects, judged)


def with_found(objects: pl.DataFrame, detections: pl.DataFrame) -> pl.DataFrame:
    """With `found` and `missed`, by some of the detections that `matched` gave."""

    def under(*kinds: str) -> pl.Expr:
        return pl.col("object").is_in(detections.filter(pl.col("kind").is_in(kinds))["object"].implode())

    return objects.with_columns(found=under(HIT), missed=~under(HIT, Error.LOOSE, Error.CONFUSED))


def kinds_of(overlaps: Tensor, same: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one photo's detections, best first: their kinds, the objects that they lie on, and the IoUs (N,).

    `overlaps` (N, M) are with at least one object, and `same` (N, M) says whether it is of their class.
    """
    ious = overlaps.nan_to_num().numpy()
    own, others = ious * same, ious * ~same
    nearest, fit = own.argmax(1), own.max(1)
    hit, free = np.zeros(len(ious), bool), np.ones(ious.shape[1], bool)
    for row in np.flatnonzero(fit >= MATCH_IOU):
        if (open_ious := own[row] * free).max() >= MATCH_IOU:
            hit[row], nearest[row] = True, open_ious.argmax()
            free[nearest[row]] = False
    rules = {
        HIT: hit,
        Error.LOOSE.value: (fit >= _BACKGROUND_IOU) & (fit < MATCH_IOU),
        Error.CONFUSED.value: others.max(1) >= MATCH_IOU,
        Error.DUPLICATE.value: fit >= MATCH_IOU,
        Error.BOTH.value: others.max(1) > _BACKGROUND_IOU,
    }
    kinds = np.select(list(rules.values()), list(rules), Error.BACKGROUND.value)
    nearest = np.where(np.isin(kinds, [Error.CONFUSED, Error.BOTH]), others.argmax(1), nearest)
    return kinds, nearest, ious[np.arange(len(ious)), nearest]


def _rows_by_image(table: pl.DataFrame) -> dict[int, np.ndarray]:
    groups = table.select("image_id").with_row_index().group_by("image_id").agg("index")
    return {image_id: np.array(rows) for image_id, rows in groups.rows()}
