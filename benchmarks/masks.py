"""Mask AP beside box AP on a seeded part of coco-mini's validation photos, and what the masks cost."""

import json
import resource
import time
from pathlib import Path

import polars as pl
import typer

from benchmarks.uncached import own_cache
from vocal.detector import Detector
from vocal.encoders.sam import SAM, shared_sam
from vocal.evaluation.average_precision import Scorer, Shape
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, DETECTIONS, photo_of
from vocal.formats.masks import encoded
from vocal.support.progress import progress
from vocal.support.runtime import Runtime

_FLOOR, _PER_PHOTO = 0.05, 50


def main(coco_mini: Path, photos: int = 20, seed: int = 0, model: str = SAM) -> None:
    """SAM also gets the true boxes, which shows how much of the loss is its own."""
    dataset = load_dataset("coco-mini", coco_mini)
    images = dataset.images.filter("scored").sample(photos, seed=seed)
    truth = dataset.boxes.join(images, on="image_id", how="semi", maintain_order="left")
    detector, sam = (
        Detector([entry.name for entry in dataset.vocabulary]),
        shared_sam(model, Runtime()),
    )
    rows: dict[str, list[tuple]] = {"detected": [], "true": []}
    costs = []
    for image in progress(images.rows(named=True), "Detecting"):
        photo, marks = photo_of(image), [time.process_time()]
        with own_cache():
            found = detector.detect(photo, _FLOOR)[:_PER_PHOTO]
            marks.append(time.process_time())
            detector.detect(photo, masks=model)  # as users run it; the boxes' features are at hand
            marks.append(time.process_time())
            objects = truth.filter(image_id=image["image_id"], crowd=False)
            for source, boxes in (
                ("detected", [(detector.names.index(one.name), one.score, *one.box) for one in found]),
                ("true", objects.select("class_id", pl.lit(1.0), *CORNERS).rows()),
            ):
                masks = map(encoded, sam.masks(photo, [box[2:] for box in boxes]))
                rows[source] += [
                    (image["image_id"], *box, runs) for box, runs in zip(boxes, masks, strict=True)
                ]
        costs.append((marks[1] - marks[0], marks[2] - marks[1]))
    shapes: list[Shape] = ["box", "mask"]
    for source, cells in rows.items():
        for shape in shapes:
            scorer = Scorer(images, truth, list(range(len(detector.names))), shape)
            scores = scorer.score(pl.DataFrame(cells, DETECTIONS, orient="row").lazy())
            print(
                source,
                shape,
                len(scores),
                "classes",
                json.dumps(scores.drop("class_id").mean().row(0, named=True)),
            )
    boxes_cost, masks_cost = pl.DataFrame(costs, orient="row").median().row(0)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")
    print(f"{len(truth)} objects; CPU seconds a photo: boxes {boxes_cost:.2f}, masks {masks_cost:.2f} more")


if __name__ == "__main__":
    typer.run(main)
