"""Keeping example boxes out of the score, where photos are both trained on and scored."""

import polars as pl

from vocal.formats.datasets.tables import CORNERS

_MATCH_IOU = 0.5


def without_example_matches(detections: pl.LazyFrame, examples: pl.DataFrame) -> pl.LazyFrame:
    """Drop detections of an example's class on that example: finding it again is neither right nor wrong."""
    if examples.is_empty():
        return detections
    numbered = detections.with_row_index()
    matches = numbered.join(examples.lazy(), on=["image_id", "class_id"]).filter(same_object())
    return numbered.join(matches, on="index", how="anti", maintain_order="left").drop("index")


def same_object() -> pl.Expr:
    """For a join of two tables of boxes."""
    ours, theirs = ([pl.col(corner + suffix) for corner in CORNERS] for suffix in ("", "_right"))
    shared = area(
        [pl.max_horizontal(ours[index], theirs[index]) for index in (0, 1)]
        + [pl.min_horizontal(ours[index], theirs[index]) for index in (2, 3)]
    )
    return shared >= _MATCH_IOU * (area(ours) + area(theirs) - shared)


def area(corners: list[pl.Expr]) -> pl.Expr:
    x1, y1, x2, y2 = corners
    return (x2 - x1).clip(0) * (y2 - y1).clip(0)
