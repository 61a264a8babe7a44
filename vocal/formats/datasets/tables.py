"""The table schema that every dataset is read into."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl
from PIL import Image

from vocal.classes import ObjectClass
from vocal.formats.photos import open_photo

CORNERS = ["x1", "y1", "x2", "y2"]

IMAGES = pl.Schema(
    {
        "image_id": pl.Int64(),
        "dataset": pl.String(),
        "source_id": pl.Int64(),  # the publisher's id
        "path": pl.String(),
        "stamp": pl.String(),  # size and time of the file, so that DVC sees an edited photo
        "width": pl.Int64(),
        "height": pl.Int64(),
        "train": pl.Boolean(),
        "scored": pl.Boolean(),
        # LVIS's federated labels; null where every class is labelled in every photo.
        "absent_classes": pl.List(pl.Int64),
        "partly_labelled_classes": pl.List(pl.Int64),
        "complete": pl.Boolean(),  # whether every object in it is labelled; null where no file says
    }
)
BOXES = pl.Schema(
    {
        "image_id": pl.Int64(),
        "class_id": pl.Int64(),  # null in training boxes marks an area to keep out of the loss
        **{corner: pl.Float64() for corner in CORNERS},  # pixels
        "area": pl.Float64(),
        "crowd": pl.Boolean(),  # or `difficult`: neither an example nor an object to find
        "segmentation": pl.String(),  # COCO's JSON
    }
)
DETECTIONS = pl.Schema(
    {
        "image_id": pl.Int64(),
        "class_id": pl.Int64(),
        "score": pl.Float32(),
        **{corner: pl.Float32() for corner in CORNERS},
        "mask": pl.String(),  # COCO's compressed run lengths, at the photo's size
    }
)
CAPTIONS = pl.Schema({"image_id": pl.Int64(), "text": pl.String()})


@dataclass(frozen=True)
class Dataset:
    """Photos with all their labels. A photo may be both `train` and `scored` only if split by box."""

    vocabulary: list[ObjectClass]
    images: pl.DataFrame
    boxes: pl.DataFrame
    captions: pl.DataFrame


def photo_of(image: dict[str, Any]) -> Image.Image:
    """The photo behind a row of the images table."""
    return open_photo(image["path"], (image["width"], image["height"]))


def rows_by_image(table: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    for (image_id,), rows in table.group_by("image_id", maintain_order=True):
        yield image_id, rows
