"""What the box head trains on: boxes without their classes, and DETR's maps of their photos."""

import random
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl
import torch
from torch import Tensor

from vocal.detectors.detr.box_head import STRIDES, inputs_of
from vocal.detectors.detr.network import Detr
from vocal.encoders.cached import cached_tensor
from vocal.formats.datasets.corners import corners
from vocal.formats.datasets.tables import photo_of, rows_by_image
from vocal.formats.photos import photo_digest
from vocal.support.cache import digest
from vocal.support.seeds import seed_for


@dataclass(frozen=True)
class HeadPhoto:
    """Corners are in [0, 1]."""

    image: dict[str, Any]
    zoom: float  # shrunk, large objects serve as small ones
    boxes: Tensor  # (N, 4)
    skipped: Tensor  # (M, 4): crowds and boxes kept from training, which are not background either

    def maps(self, detr: Detr) -> tuple[list[Tensor], Tensor]:
        """The head's inputs, and the factors (4,) from [0, 1] to their pixels. They wait on disk."""
        photo = photo_of(self.image)
        key = digest(detr.key, self.zoom, photo_digest(photo))
        computed = cache(lambda: inputs_of(detr.view(photo, self.zoom)))

        def level(index: int) -> Tensor:
            return cached_tensor(digest(key, index), lambda: computed()[index].half()).float()

        return [level(i) for i in range(len(STRIDES))], torch.tensor(detr.size_of(photo, self.zoom) * 2)


def head_photos(images: pl.DataFrame, boxes: pl.DataFrame, least_zoom: float, seed: int) -> list[HeadPhoto]:
    """One for each image, with or without boxes."""
    by_image = dict(rows_by_image(boxes.join(images, on="image_id", how="semi", maintain_order="left")))
    usable = pl.col("class_id").is_not_null() & ~pl.col("crowd")
    photos = []
    for image in images.iter_rows(named=True):
        rows = by_image.get(image["image_id"], boxes.clear())
        size = torch.tensor([image["width"], image["height"]] * 2)
        zoom = least_zoom ** random.Random(seed_for(seed, "zoom", image["source_id"])).random()
        targets, skipped = (corners(rows.filter(which)) / size for which in (usable, ~usable))
        photos.append(HeadPhoto(image, zoom, targets, skipped))
    return photos
