"""The endless stream of training batches: boxed photos, and perhaps labelled pictures."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from torch import Tensor

from vocal.detectors.detectron.photos import BoxedPhoto, BoxedPhotos
from vocal.detectors.detectron.sampling import batch_rows, repeat_factors
from vocal.detectors.detectron.views import resized_crop
from vocal.formats.datasets.image_folder import readable_pictures
from vocal.params import CenterNet2Params

_PICTURES_PER_PHOTO = 4
_PICTURE_SCALES = [0.5, 1.5]


@dataclass(frozen=True)
class LabelledPictures:
    pictures: list[Tensor]  # (3, H, W)
    labels: list[list[int]]


Batch = list[BoxedPhoto] | LabelledPictures


def box_batches(photos: BoxedPhotos, params: CenterNet2Params, seed: int) -> Iterator[Callable[[], Batch]]:
    """Photos with rare classes repeat. A batch has one orientation, so that little of it is padding."""

    def load(rows: list[int], number: int) -> Batch:
        rng = np.random.default_rng([seed, number])
        transform = partial(resized_crop, side=params.train_size, scales=params.scale_range, rng=rng)
        return [photos.load(row, transform) for row in rows]

    factors = repeat_factors(photos.images["image_id"], photos.boxes)
    wide = (photos.images["width"] > photos.images["height"]).to_numpy()
    for number, rows in enumerate(batch_rows(factors, wide, params.photos_per_batch, seed)):
        yield partial(load, rows, number)


def joint_batches(
    photos: BoxedPhotos, pictures: pl.DataFrame, params: CenterNet2Params, seed: int
) -> Iterator[Callable[[], Batch]]:
    """Box batches alternate with four times as many `pictures` (path, class_ids), at half the size."""

    def load(number: int) -> Batch:
        rng, draw = np.random.default_rng([seed, 1, number]), random.Random(f"{seed} {number}")
        size = _PICTURES_PER_PHOTO * params.photos_per_batch
        rows = [pictures.row(draw.randrange(len(pictures))) for _ in range(2 * size)]  # some may be damaged
        opened = readable_pictures([Path(path) for path, _ in rows], size)
        views = [
            resized_crop(p, params.train_size // 2, _PICTURE_SCALES, rng).pixels for p in opened.values()
        ]
        return LabelledPictures(views, [rows[index][1] for index in opened])

    for number, boxed in zip(count(), box_batches(photos, params, seed)):
        yield boxed
        yield partial(load, number)
