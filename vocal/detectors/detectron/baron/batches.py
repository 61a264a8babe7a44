"""The endless stream of training batches: some photos with boxes, and as many with captions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np
import polars as pl
from torch import Tensor

from vocal.detectors.detectron.photos import BoxedPhoto, BoxedPhotos
from vocal.detectors.detectron.sampling import batch_rows
from vocal.detectors.detectron.views import fitted
from vocal.formats.datasets.tables import photo_of
from vocal.params import BaronParams


@dataclass(frozen=True)
class Batch:
    slot: int  # its place within a step. Each slot has its own queues, as each GPU has in BARON.
    boxed: list[BoxedPhoto]
    pictures: list[Tensor]  # (3, H, W)
    image_ids: list[int]
    captions: list[list[str]]


def captioned_images(images: pl.DataFrame, captions: pl.DataFrame, mentions: pl.DataFrame) -> pl.DataFrame:
    """The photos whose captions mention a class, with all their captions as `texts`."""
    texts = captions.group_by("image_id", maintain_order=True).agg(texts="text")
    mentioning = images.join(mentions, on="image_id", how="semi", maintain_order="left")
    return mentioning.join(texts, on="image_id", maintain_order="left")


def batches(
    boxed: BoxedPhotos, captioned: pl.DataFrame, params: BaronParams, seed: int
) -> Iterator[Callable[[], Batch]]:
    def load(number: int, boxed_rows: list[int], captioned_rows: list[int]) -> Batch:
        transform = partial(fitted, side=params.image_size, rng=np.random.default_rng([seed, number]))
        images = [captioned.row(row, named=True) for row in captioned_rows]
        return Batch(
            number % params.batches_per_step,
            [boxed.load(row, transform) for row in boxed_rows],
            [transform(photo_of(image)).pixels for image in images],
            [image["image_id"] for image in images],
            [image["texts"] for image in images],
        )

    def order(images: pl.DataFrame, seed: int) -> Iterator[list[int]]:
        wide = (images["width"] > images["height"]).to_numpy()
        return (
            batch_rows(np.ones(len(wide)), wide, params.photos_per_batch, seed) if len(wide) else repeat([])
        )

    for number, rows in enumerate(zip(order(boxed.images, seed), order(captioned, seed + 1), strict=True)):
        yield partial(load, number, *rows)
