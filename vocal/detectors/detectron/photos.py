"""Training photos with their boxes and outlines."""

import json
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from detectron2.structures import Boxes, PolygonMasks
from PIL import Image
from torch import Tensor

from vocal.detectors.detectron.views import View
from vocal.formats.datasets.tables import CORNERS, photo_of
from vocal.support.files import read_bytes


@dataclass(frozen=True)
class BoxedPhoto:
    pixels: Tensor  # (3, H, W), RGB from 0 to 255
    boxes: Tensor  # (G, 4)
    classes: Tensor  # (G,)
    masks: PolygonMasks  # or any of detectron2's mask types
    outlined: Tensor  # (G,), False where a box came without a polygon
    ignored: Tensor  # (I, 4), scored or unseen objects, which are neither foreground nor background

    def to(self, device: torch.device) -> "BoxedPhoto":
        return replace(self, **{name: part.to(device) for name, part in vars(self).items()})


class BoxedPhotos:
    """Random access to the rows of an images table. Crowds are left out, as detectron2 leaves them."""

    def __init__(self, images: pl.DataFrame, training_boxes: pl.DataFrame) -> None:
        self.images = images
        self.boxes = training_boxes.filter(~pl.col("crowd")).sort("image_id", maintain_order=True).rechunk()
        self._starts, self._ends = (
            np.searchsorted(self.boxes["image_id"].to_numpy(), images["image_id"].to_numpy(), side)
            for side in ("left", "right")
        )

    def load(self, row: int, transform: Callable[[Image.Image], View]) -> BoxedPhoto:
        view = transform(photo_of(self.images.row(row, named=True)))
        rows = self.boxes[int(self._starts[row]) : int(self._ends[row])]
        boxes = view.boxes(rows.select(CORNERS).to_numpy())
        classes = torch.tensor(rows["class_id"].fill_null(-1).to_list(), dtype=torch.long)
        visible = Boxes(boxes).nonempty(1e-5)
        kept = visible & (classes >= 0)
        outlines = [_polygons(text, view) for text in rows["segmentation"].filter(kept.numpy())]
        return BoxedPhoto(
            view.pixels,
            boxes[kept],
            classes[kept],
            PolygonMasks(outlines),
            torch.tensor([bool(polygons) for polygons in outlines], dtype=torch.bool),
            boxes[visible & ~kept],
        )


def by_content(images: pl.DataFrame) -> pl.DataFrame:
    """For a checkpoint's key: a checksum in place of each photo's path and time, which differ by machine."""
    with ThreadPoolExecutor() as pool:
        sums = list(pool.map(lambda path: zlib.crc32(read_bytes(Path(path), sys.maxsize)), images["path"]))
    return images.drop("path", "stamp").with_columns(checksum=pl.Series(sums, dtype=pl.UInt32))


def _polygons(segmentation: str | None, view: View) -> list[np.ndarray]:
    parsed = json.loads(segmentation or "[]")
    usable = [part for part in parsed if isinstance(part, list) and len(part) >= 6 and len(part) % 2 == 0]
    return [view.points(np.reshape(part, (-1, 2))).ravel() for part in usable]
