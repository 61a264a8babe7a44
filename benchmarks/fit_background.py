"""Store the boxes that stand for everyday scenes when a head is fitted: a few from each of many photos."""

from pathlib import Path

import torch
import typer

from vocal.detectors.fewshot.region_encoder import Eyes
from vocal.detectors.fewshot.scoring import shapes_of
from vocal.detectors.fewshot.study import BACKGROUND, BACKGROUND_KIND
from vocal.detectors.protocol import Hints
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import photo_of
from vocal.params import EncoderParams, RegionParams
from vocal.support.progress import progress
from vocal.support.tensor_files import save_tensors

_EVERY, _RANKS = 6, [0, 3, 8, 20, 60]  # by objectness. No label is read.


def main(coco_mini: Path) -> None:
    eyes, parts = Eyes(EncoderParams(), RegionParams(), "auto"), []
    images = load_dataset("coco-mini", coco_mini).images.filter("train").gather_every(_EVERY)
    for image in progress(images.rows(named=True), "Looking"):
        seen = eyes.look(photo_of(image), Hints())
        parts.append(
            (seen.embeddings[_RANKS], seen.objectness[_RANKS], shapes_of(seen.boxes[_RANKS], seen.side))
        )
    columns = map(torch.cat, zip(*parts, strict=True))
    save_tensors(
        BACKGROUND,
        BACKGROUND_KIND,
        1,
        dict(zip(["embeddings", "objectness", "shapes"], columns, strict=True)),
    )
    print(f"Wrote {BACKGROUND}")


if __name__ == "__main__":
    typer.run(main)
