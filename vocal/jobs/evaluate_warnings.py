"""What makes a figure of `vocal evaluate` mean something else than it seems to."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from torchvision.ops import box_iou

from vocal.classes import Example, name_keys
from vocal.detector import Detector
from vocal.formats.answered import corners
from vocal.formats.datasets.near_identical import ALIKE, directions, thumbnails
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.support.errors import abridge

_SAME_OBJECT_IOU, _MOST_BOXES = 0.5, 0.75


def with_warnings(
    figures: dict[str, Any], detector: Detector, dataset: Dataset, is_bank: bool
) -> dict[str, Any]:
    """Each class gets its `warnings`, and the whole one sentence for all classes that share one."""
    by_class, names = _by_class(figures, detector, dataset, is_bank), defaultdict(list)
    for name, listed in by_class.items():
        for text in listed:
            names[text].append(name)
    return figures | {
        "classes": {name: row | {"warnings": by_class[name]} for name, row in figures["classes"].items()},
        "warnings": [f"{abridge(listed, 10)}: {text}" for text, listed in names.items()],
    }


def _by_class(
    figures: dict[str, Any], detector: Detector, dataset: Dataset, is_bank: bool
) -> dict[str, list[str]]:
    names = list(figures["classes"])
    key_of = name_keys(names, detector.names)
    examples = {key_of(name): labels for name, labels in detector.examples.items()}
    unreadable, scored = set(map(key_of, detector.unreadable_names)), dataset.images.filter("scored")
    objects = _objects_by_file(scored, dataset.boxes)
    copies = _copies_among(dataset, {label for labels in examples.values() for label in labels})

    def about(name: str) -> Iterator[str]:
        labels = examples.get(key_of(name))
        if figures["classes"][name]["AP50"] is None:
            yield "no scored photo shows it, so AP is a mean of the other classes"
        elif labels is None:
            yield "the bank lacks it, so its objects count as missed"
        if labels == [] and any(examples.values()):
            yield "it has no example, unlike other classes, and is sought by its words alone"
        if key_of(name) in unreadable:
            yield "the detector cannot read its name, so its figures are those of chance"
        if is_bank and (seen := sum(_is_among(label, objects) for label in labels or ())):
            yield (
                f"{seen} of the bank's examples are objects of the scored photos, going by file name and "
                "box, so the figures are too high; without --bank, no example is from a scored photo"
            )
        if seen := sum(label in copies for label in labels or ()):
            yield (
                f"{seen} of its examples are from near-identical copies of scored photos, so the figures are "
                "too high"
            )

    return {name: list(about(name)) for name in names}


def _objects_by_file(images: pl.DataFrame, boxes: pl.DataFrame) -> dict[str, list[list[float]]]:
    objects = defaultdict(list)
    for path, *box in boxes.join(images, on="image_id")["path", *CORNERS].rows():
        objects[Path(path).name].append(box)
    return objects


def _is_among(label: str, objects: dict[str, list[list[float]]]) -> bool:
    """`label` is an `Example`'s. A box that was drawn by hand differs a little from the dataset's."""
    file, _, box = label.rpartition(" [")
    if file not in objects or not box.endswith("]"):
        return False
    return bool((box_iou(corners([json.loads(f"[{box}")]), corners(objects[file])) >= _SAME_OBJECT_IOU).any())


def _copies_among(dataset: Dataset, labels: set[str]) -> set[str]:
    """Those examples whose photo is near-identical to a scored one, with most of its boxes in their places.

    The boxes tell a copy from another photo of a fixed camera's.
    """
    boxes = dataset.boxes.join(dataset.images.filter(scored=False), on="image_id")
    label_of = [Example(path, box).label for path, *box in boxes["path", *CORNERS].rows()]
    used = boxes.with_columns(label=pl.Series(label_of, dtype=pl.String)).filter(
        pl.col("label").is_in(labels)
    )
    if used.is_empty():
        return set()
    sides = used.unique("image_id", maintain_order=True), dataset.images.filter("scored")
    ours, theirs = (directions(thumbnails(list(map(Path, side["path"])))) for side in sides)
    shares = (pl.col("x1", "x2") / pl.col("width"), pl.col("y1", "y2") / pl.col("height"))
    placed = dataset.boxes.join(dataset.images, on="image_id").with_columns(shares)

    def is_copy(image_id: int, other: int) -> bool:
        these, those = (placed.filter(image_id=one) for one in (image_id, other))
        same = these["class_id"].to_numpy()[:, None] == those["class_id"].to_numpy()
        overlaps = box_iou(*(corners(table[CORNERS].rows()) for table in (these, those))).numpy() * same
        return int((overlaps >= _SAME_OBJECT_IOU).any(1).sum()) >= _MOST_BOXES * max(same.shape)

    copies = []
    for image_id, row in zip(sides[0]["image_id"], ours, strict=True):
        nearest = int((cosines := theirs @ row).argmax())
        if cosines[nearest] >= ALIKE and is_copy(image_id, sides[1]["image_id"][nearest]):
            copies.append(image_id)
    return set(used.filter(pl.col("image_id").is_in(copies))["label"])
