"""How many present and absent classes get a box from the detector on DETR. Run `dvc repro` first."""

from functools import partial
from typing import Annotated

import numpy as np
import polars as pl
import typer

from stages import artifacts
from vocal.detector import Detector
from vocal.detectors.frozen.detr.engine import DetrEngine
from vocal.formats.datasets.coco_mini import read_coco_mini
from vocal.formats.datasets.sources import dataset_folder
from vocal.formats.datasets.split import draw_training_photos
from vocal.formats.datasets.tables import CORNERS, photo_of
from vocal.params import DETR
from vocal.project.params_file import load_params
from vocal.support.progress import progress


def main(
    tuning: Annotated[bool, typer.Option(help="Use training photos that the head did not train on.")] = False,
    examples: Annotated[int, typer.Option(help="Cut-out pictures for each class; 0 tests words alone.")] = 2,
) -> None:
    params = load_params()
    dataset = read_coco_mini(dataset_folder("coco-mini", params.data.root))
    names, shown = [entry.name for entry in dataset.vocabulary], pl.read_parquet(artifacts.EXAMPLES)
    shown = shown.group_by("class_id", maintain_order=True).head(examples)
    pictures: dict[str, list] = {}
    for image_id, class_id, *box in shown.select("image_id", "class_id", *CORNERS).iter_rows():
        pictures.setdefault(names[class_id], []).append(
            photo_of(dataset.images.row(image_id, named=True)).crop(tuple(box))
        )
    detector_of = partial(Detector, model=DETR)
    detectors = {"words": detector_of(names)}
    if examples:
        detectors |= {
            "pictures": detector_of(examples=pictures),
            "both": detector_of(names, examples=pictures),
        }
    photos = dataset.images.filter("scored")
    if tuning:
        used = draw_training_photos(dataset.images, params.regions.training_photos, params.seed)
        photos = (
            dataset.images.filter("train")
            .join(used, on="image_id", how="anti")
            .join(shown, on="image_id", how="anti")
        )

    thresholds = sorted(
        {0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, DetrEngine.threshold}
        if tuning
        else {DetrEngine.threshold}
    )
    present = np.zeros((len(photos), len(names)), dtype=bool)
    best = {kind: np.zeros(present.shape) for kind in detectors}
    for row, image in enumerate(progress(photos.rows(named=True), "Detecting")):
        present[row, dataset.boxes.filter(image_id=image["image_id"])["class_id"].to_list()] = True
        photo = photo_of(image)
        for kind, detector in detectors.items():
            for found in reversed(detector.detect(photo, thresholds[0])):
                best[kind][row, names.index(found.name)] = found.score
    for kind, scores in best.items():
        for threshold in thresholds:
            found_share, false_share = ((scores[pairs] > threshold).mean() for pairs in (present, ~present))
            print(f"{kind} at {threshold}: {found_share:.1%} of present classes, {false_share:.1%} of absent")


if __name__ == "__main__":
    typer.run(main)
