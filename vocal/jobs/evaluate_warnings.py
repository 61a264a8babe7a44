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
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.support.output_record import file_hash

_SAME_OBJECT_IOU = 0.5


def class_warnings(
    detector: Detector, dataset: Dataset, figures: dict[str, Any], drawn: dict[str, list[Example]] | None
) -> dict[str, list[str]]:
    """By the dataset's names. `drawn` are the examples that came from it, or None for a bank."""
    names = list(figures["classes"])
    key_of = name_keys(names, detector.names)
    examples = {key_of(name): labels for name, labels in detector.examples.items()}
    unreadable, scored = set(map(key_of, detector.unreadable_names)), dataset.images.filter("scored")
    objects = _objects_by_file(scored, dataset.boxes)
    copies = _copies_of(scored, {Path(str(one.photo)) for listed in (drawn or {}).values() for one in listed})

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
        if drawn is None and (seen := sum(_is_among(label, objects) for label in labels or ())):
            yield (
                f"{seen} of the bank's examples are objects of the scored photos, going by file name and "
                "box, so the figures are too high; without --bank, no example is from a scored photo"
            )
        if seen := sum(Path(str(one.photo)) in copies for one in (drawn or {}).get(name, ())):
            yield f"{seen} of its examples are from copies of scored photos, so the figures are too high"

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


def _copies_of(scored: pl.DataFrame, photos: set[Path]) -> set[Path]:
    """Those of `photos` that are a scored photo's file under another name."""
    sizes = {photo.stat().st_size for photo in photos}
    alike = (path for path in map(Path, scored["path"]) if path.stat().st_size in sizes)
    hashes = {file_hash(path.resolve()) for path in alike}
    return {photo for photo in photos if hashes and file_hash(photo.resolve()) in hashes}
