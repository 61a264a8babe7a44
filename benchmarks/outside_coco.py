"""The detector on DETR, for objects that COCO does not have."""

import json
import tempfile
from pathlib import Path
from statistics import fmean

import polars as pl
import torch
import typer
from torchvision.ops import box_convert, box_iou

from vocal.detector import Detector
from vocal.detectors.frozen.detr.proposals import Proposer
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.split import split_boxes
from vocal.formats.datasets.tables import CORNERS, DETECTIONS, Dataset, photo_of
from vocal.formats.photos import as_photo
from vocal.params import DETR, DataParams, RegionParams
from vocal.support.progress import progress
from vocal.support.runtime import limit_kernel_caches

app = typer.Typer()
_BCCD_EXAMPLE_PHOTOS = 60


@app.command()
def recall(annotations: Path, photos: Path, coco_to_synset: Path) -> None:
    """The share of LVIS's boxes that a proposal covers at IoU 0.5."""
    limit_kernel_caches()
    content, proposer = json.loads(annotations.read_text()), Proposer(RegionParams(), "auto")
    synsets = {entry["synset"] for entry in json.loads(coco_to_synset.read_text()).values()}
    in_coco = {category["id"]: category["synset"] in synsets for category in content["categories"]}
    rows: list[tuple[bool, ...]] = []
    for image in progress(content["images"], "Proposing"):
        seen = proposer.look(as_photo(photos / image["coco_url"].rpartition("/")[2]))
        boxes = [box for box in content["annotations"] if box["image_id"] == image["id"]]
        truth = box_convert(torch.tensor([box["bbox"] for box in boxes]).view(-1, 4), "xywh", "xyxy")
        firm, extra = (
            (box_iou(truth, propose(seen)[0]) >= 0.5).any(1)
            for propose in (proposer.detr_boxes, proposer.extra_boxes)
        )
        covered = firm.tolist(), (firm | extra).tolist()
        rows += zip([in_coco[box["category_id"]] for box in boxes], *covered, strict=True)
    table = pl.DataFrame(rows, ["in COCO", "DETR alone", "with the box head"], orient="row")
    print(table.group_by("in COCO").agg(pl.all().mean().round(3), boxes=pl.len()).sort("in COCO"))


@app.command()
def bccd(root: Path, examples: int = 5, draws: int = 3, tuning: bool = False) -> None:
    """AP50 from names and boxed examples in the first 60 photos, on the rest. Tuning stays in those 60."""
    dataset = read_own_dataset(DataParams(dataset="bccd", format="voc", root=root), 0)
    place = pl.col("path").rank()
    first, last = (30, _BCCD_EXAMPLE_PHOTOS) if tuning else (0, _BCCD_EXAMPLE_PHOTOS)
    images = dataset.images.with_columns(
        train=place.is_between(first + 1, last), scored=place <= first if tuning else place > last
    )
    names, scored = [entry.name for entry in dataset.vocabulary], images.filter("scored")
    detectors = []
    for seed in range(draws):
        split = split_boxes(
            Dataset(dataset.vocabulary, images, dataset.boxes, dataset.captions), examples, seed
        )
        classes: dict[str, dict[str, list[object]]] = {name: {"examples": []} for name in names}
        for class_id, path, *box in split.examples.join(images, on="image_id")[
            "class_id", "path", *CORNERS
        ].rows():
            classes[names[class_id]]["examples"].append({"image": path, "box": box})
        with tempfile.TemporaryDirectory() as folder:
            (vocabulary := Path(folder, "classes.yaml")).write_text(json.dumps(classes))
            detectors.append(Detector(vocabulary=vocabulary, model=DETR))
    found: list[list[tuple[object, ...]]] = [[] for _ in detectors]
    for image in progress(scored.rows(named=True), "Detecting"):
        for rows, detector in zip(found, detectors, strict=True):
            detections = detector.detect(photo_of(image), 0)
            rows += [(image["image_id"], names.index(d.name), d.score, *d.box, None) for d in detections]
    scorer = Scorer(scored, dataset.boxes, list(range(len(names))), "box")
    for seed, rows in enumerate(found):
        accuracy = scorer.score(pl.LazyFrame(rows, DETECTIONS, orient="row"))["AP50"]
        by_class = ", ".join(f"{name} {value:.1f}" for name, value in zip(names, accuracy, strict=True))
        print(f"draw {seed}: AP50 {fmean(accuracy):.1f} ({by_class})")


if __name__ == "__main__":
    app()
