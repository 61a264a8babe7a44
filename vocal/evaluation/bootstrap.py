"""AP50 on photos drawn with replacement, for intervals. All classifiers get the same draws."""

import numpy as np
import polars as pl

DRAWS = 400
RESAMPLED = pl.Schema({"dataset": pl.String(), "classifier": pl.String(), "AP50": pl.List(pl.Float64)})
_PAIR, _IOU = ["image_id", "class_id"], 0.5
_CELLS = 10**7  # of draws times detections, at a time


def photo_counts(photos: int) -> np.ndarray:
    """(DRAWS, P): how often each draw has each photo."""
    return np.random.default_rng(0).multinomial(photos, np.full(photos, 1 / photos), DRAWS).astype(np.int32)


def resampled_ap50(
    detections: pl.DataFrame, images: pl.DataFrame, truth: pl.DataFrame, counts: np.ndarray
) -> np.ndarray:
    """(B,) in percent, for `counts` (B, P) of the `images`. It is NaN for a draw without an object."""
    places = images.select("image_id").with_row_index("place")
    judged = _judged(detections, images, truth).join(places, on="image_id", maintain_order="left")
    by_class, totals, classes = (
        judged.partition_by("class_id", as_dict=True),
        np.zeros(len(counts)),
        np.zeros(len(counts)),
    )
    for key, objects in truth.filter(~pl.col("crowd")).join(places, on="image_id").group_by("class_id"):
        wanted = counts[:, objects["place"].to_numpy()].sum(1)
        classes += wanted > 0
        if key in by_class:
            place, hit = (by_class[key][column].to_numpy() for column in ("place", "hit"))
            for rows in np.array_split(np.arange(len(counts)), 1 + len(place) * len(counts) // _CELLS):
                totals[rows] += average_precision(counts[rows][:, place], hit, wanted[rows])
    return 100 * totals / np.where(classes > 0, classes, np.nan)


def average_precision(counts: np.ndarray, hit: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(B,) at COCO's 101 recalls, for detections, best first, that each draw has `counts` (B, N) times."""
    found, envelope = precision_envelope(counts, hit)
    reached = np.searchsorted(np.linspace(0, 1, 101), found / wanted.clip(min=1)[:, None], "right")
    return (envelope * np.diff(reached, prepend=0)).sum(1) / 101


def precision_envelope(counts: np.ndarray, hit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each hit (B, H): the objects found so far, and the best precision from there on."""
    found = counts[:, hit].cumsum(1)
    precision = found / counts.cumsum(1)[:, hit].clip(min=1)
    return found, np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]


def _judged(detections: pl.DataFrame, images: pl.DataFrame, truth: pl.DataFrame) -> pl.DataFrame:
    """Best first, with `hit`, and without those that COCO's rules or LVIS's excuse."""

    def listed(column: str) -> pl.DataFrame:
        return images.select("image_id", class_id=column).explode("class_id", empty_as_null=False)

    def area(suffix: str) -> pl.Expr:
        return (pl.col(f"x2{suffix}") - pl.col(f"x1{suffix}")) * (
            pl.col(f"y2{suffix}") - pl.col(f"y1{suffix}")
        )

    if images["absent_classes"].is_not_null().any():
        detections = detections.join(
            pl.concat([truth.select(_PAIR), listed("absent_classes")]), on=_PAIR, how="semi"
        )
    ranked = detections.drop("mask").sort("score", descending=True, maintain_order=True).with_row_index("row")
    across, down = (
        (pl.min_horizontal(f"{a}2", f"{a}2_right") - pl.max_horizontal(f"{a}1", f"{a}1_right")).clip(0)
        for a in "xy"
    )
    union = pl.when("crowd").then(area("")).otherwise(area("") + area("_right") - across * down)
    pairs = ranked.join(truth.drop("segmentation").with_row_index("object"), on=_PAIR).with_columns(
        iou=across * down / union
    )
    pairs = pairs.filter(pl.col("iou").fill_nan(0) >= _IOU).sort("row", "iou", descending=[False, True])
    hit, taken = np.zeros(len(ranked), bool), set()
    for row, one in pairs.filter(~pl.col("crowd"))["row", "object"].iter_rows():
        if not hit[row] and one not in taken:
            hit[row] = True
            taken.add(one)
    partly = ranked.join(listed("partly_labelled_classes"), on=_PAIR, how="semi")
    excused = pl.concat([pairs.filter("crowd")["row"], partly["row"]]).implode()
    return ranked.with_columns(hit=hit).filter(pl.col("hit") | ~pl.col("row").is_in(excused))


def interval(draws: np.ndarray | None) -> dict[str, float | None]:
    """The middle 95% of the draws (B,)."""
    if draws is None or not np.isfinite(draws).any():
        return {"low": None, "high": None}
    return dict(zip(("low", "high"), np.nanpercentile(draws, (2.5, 97.5)).round(2).tolist(), strict=True))
