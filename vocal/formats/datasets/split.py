"""Deciding which boxes are examples, which are trained on and which are scored.

Everything that trains reads `Split.training_boxes`, so this is the one place that keeps unseen
classes and scored boxes away from it.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from vocal.classes import ObjectClass, class_ids, tidy_name
from vocal.formats.datasets.tables import BOXES, Dataset
from vocal.support.seeds import seed_for

_SMALL_BOX_PIXELS = 32**2


@dataclass(frozen=True)
class Split:
    vocabulary: list[ObjectClass]
    images: pl.DataFrame
    captions: pl.DataFrame
    examples: pl.DataFrame
    training_boxes: pl.DataFrame
    scored_boxes: pl.DataFrame


def split_boxes(dataset: Dataset, examples_per_class: int, seed: int) -> Split:
    """Split by photo, or by box when the same photos are both trained on and scored.

    By box, up to half of a class's boxes are its examples and, for a base class, its training boxes.
    The other boxes appear in training only as areas without a class, which the loss skips: left
    unmarked, a scored object would be trained as background.
    """
    images = dataset.images.select("image_id", "width", "height", "train", "scored")
    boxes = dataset.boxes.join(images, on="image_id", maintain_order="left").with_row_index("box_id")
    by_box = (images["train"] & images["scored"]).any()

    in_training = clipped_boxes(boxes.filter("train"))
    chosen: list[int] = []
    candidates = in_training.filter(~pl.col("crowd")).drop("segmentation")
    for (class_id,), rows in candidates.group_by("class_id", maintain_order=True):
        count = min(examples_per_class, len(rows) // 2) if by_box else examples_per_class
        name = tidy_name(dataset.vocabulary[class_id].name)
        chosen += _draw_examples(rows, count, seed_for(seed, "examples", name))

    is_example = pl.col("box_id").is_in(chosen)
    is_base = pl.col("class_id").is_in(class_ids(dataset.vocabulary, group="base"))
    if by_box:
        training = in_training.with_columns(
            pl.when(is_example & is_base).then(pl.col("class_id", "segmentation"))
        )
    else:
        training = in_training.filter(is_base)

    draw_order = pl.DataFrame({"box_id": chosen}, schema={"box_id": boxes.schema["box_id"]})
    examples = draw_order.join(in_training, on="box_id", maintain_order="left")
    return Split(
        dataset.vocabulary,
        dataset.images,
        dataset.captions,
        examples=examples.sort("class_id", maintain_order=True).select(BOXES.names()),
        training_boxes=training.select(BOXES.names()),
        scored_boxes=boxes.filter(pl.col("scored") & ~is_example).select(BOXES.names()),
    )


def clipped_boxes(boxes: pl.DataFrame) -> pl.DataFrame:
    """Boxes cut to their photo, without those that are then under a pixel wide or high."""
    return boxes.with_columns(
        pl.col("x1", "x2").clip(0, pl.col("width")), pl.col("y1", "y2").clip(0, pl.col("height"))
    ).filter(pl.col("x2") - pl.col("x1") >= 1, pl.col("y2") - pl.col("y1") >= 1)


def _draw_examples(boxes: pl.DataFrame, count: int, seed: int) -> list[int]:
    """Draw in proportion to area, from different photos and avoiding tiny boxes while there is a choice.

    A larger `count` extends the same draw.
    """
    size = (pl.col("x2") - pl.col("x1")) * (pl.col("y2") - pl.col("y1"))
    # Sorting exponential draws divided by the weights samples without replacement.
    race = pl.Series(np.random.default_rng(seed).exponential(size=len(boxes))) / size
    drawn = boxes.sort(race).sort(
        size < _SMALL_BOX_PIXELS, ~pl.col("image_id").is_first_distinct(), maintain_order=True
    )
    return drawn["box_id"].head(count).to_list()


def draw_training_instances(training_boxes: pl.DataFrame, per_class: int, seed: int) -> pl.DataFrame:
    """Up to `per_class` boxes of each class, drawn as examples are."""
    boxes = training_boxes.filter(pl.col("class_id").is_not_null() & ~pl.col("crowd")).with_row_index(
        "box_id"
    )
    chosen: list[int] = []
    for (class_id,), rows in boxes.group_by("class_id", maintain_order=True):
        chosen += _draw_examples(rows, per_class, seed_for(seed, "instances", class_id))
    return boxes[chosen].drop("box_id")


def training_images(images: pl.DataFrame) -> pl.DataFrame:
    """Only the first dataset is trained on. The training photos of the others give examples alone."""
    return images.filter("train", pl.col("dataset") == pl.col("dataset").first())


def draw_training_photos(images: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    photos = training_images(images)
    draw = pl.Series([seed_for(seed, "photos", source_id) for source_id in photos["source_id"]])
    return photos.sort(draw, maintain_order=True).head(count).sort("image_id")
