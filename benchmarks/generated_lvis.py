"""Generated stand-ins of LVIS's size: its annotation files, embeddings and detections."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import torch
from pycocotools import mask as run_lengths
from torch import Tensor
from torch.nn.functional import normalize

from vocal.bank.embeddings import Embeddings
from vocal.classes import Vocabulary
from vocal.formats.datasets.tables import CORNERS, DETECTIONS

CLASSES, WIDTH = 1203, 512
_BOXES_PER_PHOTO = {"train": 13, "val": 12}
_DETECTIONS, _SHAPES, _OUTLINE_POINTS = 300, 2000, 50
_SHARES = (weights := 1 / np.arange(1, CLASSES + 1)) / weights.sum()  # a long tail
_CORNERS = np.random.default_rng(0).uniform(0, 240, (_SHAPES, 2, 2)).cumsum(1).reshape(-1, 4).round(2)


def _outline(box: np.ndarray) -> list[list[float]]:
    turn = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS, endpoint=False)
    points = (box[:2] + box[2:] + (box[2:] - box[:2]) * np.stack([np.cos(turn), np.sin(turn)], 1)) / 2
    return [points.round(2).ravel().tolist()]


def write_dataset(root: Path, training_photos: int = 100_000, scored_photos: int = 20_000) -> None:
    """The photos are empty files: none of the measured stages opens one."""
    rng = np.random.default_rng(0)
    categories = [
        {
            "id": i,
            "name": f"class_{i}",
            "synonyms": [f"other_{i}"] * (i % 3 == 0),
            "frequency": "fcr"[i // 433],
        }
        for i in range(CLASSES)
    ]
    shapes = [
        json.dumps({"bbox": [*box[:2], *(box[2:] - box[:2]).round(2)], "segmentation": _outline(box)})[1:]
        for box in _CORNERS
    ]
    for folder in ("lvis", "coco/train2017", "coco/val2017"):
        (root / folder).mkdir(parents=True)
    every = range(training_photos + scored_photos)
    for split, ids in (("train", every[:training_photos]), ("val", every[training_photos:])):
        images, boxes = [], []
        for image_id, classes in zip(
            ids, rng.choice(CLASSES, (len(ids), 12), p=_SHARES).tolist(), strict=True
        ):
            (root / "coco" / (name := f"{split}2017/{image_id}.jpg")).touch()
            shown = classes[:4]
            labels = {"neg_category_ids": list(set(classes) - set(shown)), "not_exhaustive_category_ids": []}
            images.append({"id": image_id, "width": 640, "height": 480, "coco_url": f"coco/{name}"} | labels)
            boxes += [(image_id, shown[k % 4], rng.integers(_SHAPES)) for k in range(_BOXES_PER_PHOTO[split])]
        with (root / f"lvis/lvis_v1_{split}.json").open("w") as file:
            file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
            for number, (image_id, class_id, shape) in enumerate(boxes):
                file.write(
                    f'{"," * bool(number)}{{"image_id":{image_id},"category_id":{class_id},{shapes[shape]}'
                )
            file.write("]}")


def embeddings(vocabulary: Vocabulary) -> Embeddings:
    """Five descriptions a class, and five examples in six views."""
    torch.manual_seed(0)
    meanings = torch.randn(len(vocabulary), WIDTH)

    def near(*shape: int) -> list[Tensor]:
        return [normalize(meaning + torch.randn(*shape, WIDTH), dim=-1) for meaning in meanings]

    names, labels = [entry.name for entry in vocabulary], [list("12345")] * len(vocabulary)
    prompts = dict(zip(names, near(4), strict=True))
    prompts |= {
        word: rows for entry, rows in zip(vocabulary, near(4), strict=True) for word in entry.synonyms
    }

    nouns = normalize(torch.randn(400, WIDTH))
    return Embeddings(
        "generated", names, prompts, near(5), near(5), near(5, 6), labels, labels, labels, nouns
    )


def detections(scored_boxes: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """300 a photo, with masks: each true box, four more of its class, and the rest of any class."""
    rng = np.random.default_rng(0)
    masks = [run_lengths.frPyObjects(_outline(box), 480, 640)[0]["counts"].decode() for box in _CORNERS]
    shapes = pl.DataFrame(_CORNERS, CORNERS).with_columns(mask=pl.Series(masks))
    per_photo = _BOXES_PER_PHOTO["val"]
    for truth in scored_boxes.select("image_id", "class_id", *CORNERS).iter_slices(100 * per_photo):
        guesses = truth.select(
            pl.col("image_id", "class_id").repeat_by(_DETECTIONS // per_photo - 1).explode()
        )
        count = len(guesses)
        drawn = pl.Series(rng.choice(CLASSES, count, p=_SHARES))
        guesses = guesses.with_columns(
            drawn.zip_with(pl.Series(rng.random(count) > 1 / 6), guesses["class_id"]).alias("class_id")
        )
        hits = truth.join(shapes.unique(["x1", "y1"]).select("x1", "y1", "mask"), on=["x1", "y1"])
        table = pl.concat([hits, guesses.hstack(shapes[rng.integers(_SHAPES, size=count)])])
        yield table.with_columns(score=rng.random(len(table))).select(DETECTIONS.names()).cast(DETECTIONS)
