"""Measure the shipped ranges of DETR's int8 backbone, on coco-mini's training photos."""

import json
from pathlib import Path

import typer

from vocal.detectors.detr.int8_backbone import SHIPPED_RANGES, measure_ranges
from vocal.detectors.detr.network import Detr
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import photo_of
from vocal.params import RegionParams
from vocal.support.progress import progress
from vocal.support.runtime import Runtime


def main(folder: Path, photos: int = 32) -> None:
    images = load_dataset("coco-mini", folder).images.filter("train").sample(photos, seed=1)
    detr = Detr(RegionParams(), Runtime("float32"))
    batches = (detr.pixels(photo_of(image)) for image in progress(images.rows(named=True), "Measuring"))
    SHIPPED_RANGES.write_text(json.dumps({detr.weights: measure_ranges(detr.resnet, batches)}) + "\n")
    print(f"Wrote {SHIPPED_RANGES}")


if __name__ == "__main__":
    typer.run(main)
