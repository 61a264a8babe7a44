"""A dataset's boxes as examples."""

import numpy as np
import polars as pl

from vocal.classes import MAX_EXAMPLES, PLENTY_OF_EXAMPLES, Example, GivenClass, tidy_name
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.support.errors import abridge, warn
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


def classes_of(dataset: Dataset, shots: int | None, seed: int) -> tuple[list[GivenClass], list[Example]]:
    """The classes, each with `shots` boxes drawn evenly from the training photos; more extend the same draw.

    With None they have all their boxes, and the training photos that have none come back as negatives.
    Those are `presumed`, unless a file says that they are complete.
    """
    images, names = dataset.images.filter("train"), [entry.name for entry in dataset.vocabulary]
    boxes = dataset.boxes.filter(~pl.col("crowd")).join(
        images, on="image_id", how="semi", maintain_order="left"
    )
    drawn, capped = [boxes.clear()], []
    most = max(PLENTY_OF_EXAMPLES, MAX_EXAMPLES // max(1, len(names)))
    for (class_id,), rows in boxes.group_by("class_id", maintain_order=True):
        rng = np.random.default_rng(seed_for(seed, "shots", tidy_name(names[class_id])))
        order = rng.permutation(len(rows))
        drawn.append(rows[order[: most if shots is None else shots]])
        capped += [names[class_id]] * (shots is None and len(rows) > most)
    if capped:
        warn(f"{abridge(capped)}: more boxes than the limit, so {most:,} of each are drawn as examples")
    crowded = set(dataset.boxes.join(images, on="image_id", how="semi")["class_id"]) - set(boxes["class_id"])
    if crowded and shots != 0:
        listed = abridge([names[i] for i in sorted(crowded)])
        warn(f"{listed}: no example, since every training box is a crowd or difficult")
    examples = examples_by_class(images, pl.concat(drawn), len(names), seed)
    classes = [
        GivenClass(entry.name, list(entry.synonyms), examples=shown, declared=True)
        for entry, shown in zip(dataset.vocabulary, examples, strict=True)
    ]
    empty = images.join(dataset.boxes, on="image_id", how="anti").head(
        PLENTY_OF_EXAMPLES if shots is None else 0
    )
    return classes, [
        Example(path, None, (width, height), presumed=not complete)
        for path, width, height, complete in empty["path", "width", "height", "complete"].rows()
    ]
