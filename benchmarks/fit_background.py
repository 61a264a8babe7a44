"""Store the boxes that stand for everyday scenes when a head is fitted: a few from each of many photos."""

from pathlib import Path

import torch
import typer

from vocal.detectors.fewshot.fitting.support import BACKGROUND, BACKGROUND_KIND
from vocal.detectors.fewshot.region_encoder import RegionEncoder
from vocal.detectors.fewshot.scoring import shapes_of
from vocal.detectors.fewshot.settings import ViewSettings
from vocal.detectors.model import SearchPlan
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import photo_of
from vocal.formats.lazy_photo import Photo
from vocal.params import EncoderParams, RegionParams
from vocal.support.progress import progress
from vocal.support.runtime import Runtime
from vocal.support.tensor_files import save_tensors

_EVERY, _RANKS = 6, [0, 3, 8, 20, 60]  # by objectness. No label is read.


def main(coco_mini: Path) -> None:
    networks, parts = RegionEncoder(EncoderParams(), RegionParams(), Runtime()), []
    images = load_dataset("coco-mini", coco_mini).images.filter("train").gather_every(_EVERY)
    for image in progress(images.rows(named=True), "Extracting features"):
        (found,) = networks.extract_features([Photo.of(photo_of(image))], SearchPlan(settings=ViewSettings()))
        parts.append(
            (found.embeddings[_RANKS], found.objectness[_RANKS], shapes_of(found.boxes[_RANKS], found.side))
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
