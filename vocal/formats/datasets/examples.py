"""A dataset's boxes as examples."""

import numpy as np
import polars as pl

from vocal.classes import Example
from vocal.formats.datasets.tables import CORNERS
from vocal.support.seeds import seed_for


def examples_by_class(
    images: pl.DataFrame, boxes: pl.DataFrame, classes: int, seed: int
) -> list[list[Example]]:
    """One list a class, in the order of its boxes."""
    examples: list[list[Example]] = [[] for _ in range(classes)]
    located = boxes.join(images, on="image_id", maintain_order="left")
    for class_id, path, width, height, *corners in located[
        "class_id", "path", "width", "height", *CORNERS
    ].rows():
        views = seed_for(seed, "views", np.array(corners, np.float32).tolist())
        examples[class_id].append(Example(path, corners, (width, height), views))
    return examples
