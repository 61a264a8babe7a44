"""Whole pictures from an ImageNet-style tree, as examples of the classes that have too few boxes."""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from vocal.formats.datasets.image_folder import folders_of_classes, picture_names, readable_pictures
from vocal.formats.datasets.split import Split
from vocal.formats.datasets.tables import BOXES, IMAGES
from vocal.support.errors import abridge, warn
from vocal.support.seeds import seed_for


def with_picture_examples(split: Split, root: Path, per_class: int, seed: int) -> Split:
    """Bring each class up to `per_class` examples. The pictures are neither trained on nor scored."""
    folders: dict[int, list[Path]] = {}
    for folder, ids in folders_of_classes(root, split.vocabulary).items():
        for class_id in ids:
            folders.setdefault(class_id, []).append(folder.absolute())
    images: list[dict[str, object]] = []
    held, boxes, short = Counter(split.examples["class_id"]), [], []
    first_id = split.images["image_id"][-1] + 1
    for class_id, entry in enumerate(split.vocabulary):
        if (wanted := per_class - held[class_id]) <= 0:
            continue
        paths = [folder / name for folder in folders.get(class_id, []) for name in picture_names(folder)]
        random.Random(seed_for(seed, "pictures", entry.name)).shuffle(paths)
        opened = readable_pictures(paths, wanted) if paths else {}
        for index, picture in opened.items():
            (width, height), status = picture.size, paths[index].stat()
            image_id = first_id + len(images)
            images.append(
                {
                    "image_id": image_id,
                    "dataset": entry.dataset,
                    "path": str(paths[index]),
                    "stamp": f"{status.st_size}-{status.st_mtime_ns}",
                    "width": width,
                    "height": height,
                    "train": False,
                    "scored": False,
                }
            )
            whole = {"x1": 0, "y1": 0, "x2": width, "y2": height, "area": width * height, "crowd": False}
            boxes.append({"image_id": image_id, "class_id": class_id, **whole})
        if len(opened) < wanted:
            short.append(entry.name)
    if short:
        warn(f"fewer than {per_class} examples, even with {root}, for {abridge(short)}")
    examples = pl.concat([split.examples, pl.DataFrame(boxes, BOXES)])
    return replace(
        split,
        images=pl.concat([split.images, pl.DataFrame(images, IMAGES)]),
        examples=examples.sort("class_id", maintain_order=True),
    )
