"""Which photos make up each batch. The order depends only on the seed, so a resumed run repeats it."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import polars as pl

_REPEAT_THRESHOLD = 0.001


def repeat_factors(image_ids: pl.Series, boxes: pl.DataFrame) -> np.ndarray:
    """For each photo, the largest max(1, sqrt(threshold / share of photos)) among its classes."""
    pairs = boxes.select("image_id", "class_id").drop_nulls().unique()
    share = pl.len().over("class_id") / len(image_ids)
    factors = pairs.with_columns(factor=(_REPEAT_THRESHOLD / share).sqrt().clip(1))
    largest = factors.group_by("image_id").agg(pl.col("factor").max())
    joined = image_ids.to_frame("image_id").join(largest, on="image_id", how="left", maintain_order="left")
    return joined["factor"].fill_null(1).to_numpy()


def batch_rows(factors: np.ndarray, groups: np.ndarray, size: int, seed: int) -> Iterator[list[int]]:
    """Endless batches of `size` rows from one group. An epoch has each row `factors` times on average."""
    waiting: dict[int, list[int]] = {}
    for epoch in count():
        rng = np.random.default_rng([seed, epoch])
        repeats = (factors + rng.random(len(factors))).astype(int)
        rows = rng.permutation(np.repeat(np.arange(len(factors)), repeats))
        for row, group in zip(rows.tolist(), groups[rows].tolist(), strict=True):
            waiting.setdefault(group, []).append(row)
            if len(waiting[group]) == size:
                yield waiting.pop(group)
