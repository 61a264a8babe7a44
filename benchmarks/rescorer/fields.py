"""The labelled photos that episodes are drawn from. No set of `fields/` is among them."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import torch
from PIL import Image
from torch import Tensor

from benchmarks.rescorer.composed import composed_scenes
from vocal.detectors.fewshot.settings import ViewSettings
from vocal.detectors.fewshot.views import tiles_for
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, Dataset, photo_of
from vocal.support.cache import cache_folder

_SUPPORT, _QUERIES, _RESCALED = 14, 16, 2  # photos of a field; half as many if it needs tiles
_FACTORS = (1 / 2, 1 / 3, 2)
_COCO_PHOTOS, _COCO_CLASSES = 22, 8
_COMPOSED = [f"shapes-{seed}" for seed in range(3)]


@dataclass(frozen=True)
class Labelled:
    image: Image.Image
    boxes: Tensor  # (N, 4)
    classes: Tensor  # (N,)
    factor: float = 1  # by which its objects were resized


@dataclass(frozen=True)
class Field:
    names: list[str]
    support: list[Labelled]
    queries: list[Labelled]
    tiles: int


def folders_of(data: Path) -> dict[str, Path]:
    parents = data / "wild", cache_folder() / "datasets" / "tuning"
    listed = {path.name: path for parent in parents for path in sorted(parent.iterdir()) if path.is_dir()}
    return listed | {name: data / name for name in ("coco-mini", *_COMPOSED)}


def read_field(folder: Path) -> Field:
    if folder.name in _COMPOSED:
        names, scenes = composed_scenes(_COMPOSED.index(folder.name), 10)
        photos = [Labelled(image, rows[:, :4], rows[:, 4].long()) for image, rows in scenes]
        return Field(names, photos[:3], photos[3:], 1)
    is_coco = folder.name == "coco-mini"
    dataset = _base_classes(folder) if is_coco else read_for_scoring(folder, None, None, needs_training=True)
    boxes = dataset.boxes.filter(~pl.col("crowd")).join(dataset.images, on="image_id")
    area = (pl.col("x2") - pl.col("x1")) * (pl.col("y2") - pl.col("y1")) / pl.col("width") / pl.col("height")
    sizes = boxes.group_by("class_id").agg(size=area.sqrt().median())["size"].to_list()
    tiles = 1 if is_coco else tiles_for(sizes, ViewSettings())

    def drawn(split: str, count: int) -> list[Labelled]:
        rows = dataset.images.filter(split).rows(named=True)
        random.Random(0).shuffle(rows)
        own = [boxes.filter(image_id=row["image_id"]) for row in rows]
        return [
            Labelled(photo_of(row), one[CORNERS].to_torch().float(), one["class_id"].to_torch())
            for row, one in zip(
                rows[: _COCO_PHOTOS if is_coco else count // min(tiles, 2)], own, strict=False
            )
        ]

    queries = drawn("scored", _QUERIES)
    shown = [one for one in queries if len(one.boxes)][:_RESCALED]
    queries += [rescaled(one, factor) for one in shown for factor in (_FACTORS if tiles == 1 else ())]
    return Field([entry.name for entry in dataset.vocabulary], drawn("train", _SUPPORT), queries, tiles)


def rescaled(photo: Labelled, factor: float) -> Labelled:
    """Padded, or cropped around its first object."""
    size = torch.tensor(photo.image.size)
    sides = (size / factor).round()
    middle = photo.boxes[0].view(2, 2).mean(0)
    corner = (middle - sides / 2).clamp(min=0).minimum(size - sides) if factor > 1 else (size - sides) / 2
    corner = corner.round()
    image = Image.new("RGB", tuple(sides.int().tolist()), (114, 114, 114))
    image.paste(photo.image, tuple((-corner).int().tolist()))
    moved = photo.boxes - corner.repeat(2)
    boxes = moved.clamp(min=0).minimum(sides.repeat(2))
    kept = (boxes[:, 2:] - boxes[:, :2]).prod(1) > 0.3 * (moved[:, 2:] - moved[:, :2]).prod(1)
    reduced = math.ceil(max(image.size) / ViewSettings().longest_side)
    return Labelled(image.reduce(reduced), boxes[kept] / reduced, photo.classes[kept], factor)


def _base_classes(folder: Path) -> Dataset:
    """The training photos that have most of the commonest base classes, split in two."""
    dataset = load_dataset("coco-mini", folder)
    base = [i for i, entry in enumerate(dataset.vocabulary) if entry.group == "base"]
    images = dataset.images.filter("train").join(dataset.boxes.filter("crowd"), on="image_id", how="anti")
    boxes = dataset.boxes.filter(pl.col("class_id").is_in(base)).join(images, on="image_id", how="semi")
    photos = boxes.group_by("class_id").agg(n=pl.col("image_id").n_unique()).sort("n", "class_id")
    boxes = boxes.join(photos.tail(_COCO_CLASSES), on="class_id", how="semi")
    richest = boxes.group_by("image_id").agg(n=pl.col("class_id").n_unique()).sort("n", "image_id")
    images = images.join(richest.tail(2 * _COCO_PHOTOS), on="image_id", how="semi").sort("image_id")
    held = pl.int_range(pl.len()) % 2 == 0
    return Dataset(dataset.vocabulary, images.with_columns(train=~held, scored=held), boxes, dataset.captions)
