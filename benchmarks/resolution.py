"""What smaller inputs to DETR and SigLIP save and cost, on coco-mini's training photos."""

import tempfile
from pathlib import Path
from statistics import fmean, median

import polars as pl
import typer

from benchmarks.speed_detect import plain_detr
from benchmarks.uncached import uncached_seconds, unseen_photo
from vocal.detector import Detector
from vocal.detectors.checkpoints import CALIBRATION
from vocal.detectors.frozen.head import Head
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import DETECTIONS, Dataset, photo_of
from vocal.support.progress import progress

_SIZES = [(800, 384), (640, 384), (480, 384), (480, 256)]  # DETR's shorter side, SigLIP's side
_TIMED_PHOTOS = 7


def resized_detector(names: list[str], detr_size: int, encoder_size: int) -> Detector:
    head = Head.load(CALIBRATION)
    head.networks["regions"]["image_size"] = detr_size
    head.networks["encoder"]["image_size"] = encoder_size
    with tempfile.TemporaryDirectory() as folder:
        head.save(checkpoint := Path(folder, "detector.pt"))
        return Detector(names, checkpoint=checkpoint)


def accuracy(detector: Detector, dataset: Dataset, images: pl.DataFrame) -> float:
    class_of = {name: class_id for class_id, name in enumerate(detector.names)}
    rows = [
        (image["image_id"], class_of[found.name], found.score, *found.box, None)
        for image in progress(images.rows(named=True), "Detecting")
        for found in detector.detect(photo_of(image), 0.001)
    ]
    scorer = Scorer(images, dataset.boxes, list(class_of.values()), "box")
    return fmean(scorer.score(pl.LazyFrame(rows, DETECTIONS, orient="row"))["AP50"])


def main(folder: Path, photos: int = 200) -> None:
    dataset = load_dataset("coco-mini", folder)
    images = dataset.images.filter("train").sample(photos, seed=0)
    names, peer = [entry.name for entry in dataset.vocabulary], plain_detr(resize=False)
    for sizes in _SIZES:
        detector = resized_detector(names, *sizes)
        found = accuracy(detector, dataset, images)
        ratio = median(
            uncached_seconds(detector.detect, unseen_photo(row)) / uncached_seconds(peer, unseen_photo(row))
            for row in images.head(_TIMED_PHOTOS).rows(named=True)
        )
        print(f"DETR, SigLIP at {sizes}: AP50 {found:.1f}, {ratio:.2f} times DETR at 640 x 480", flush=True)


if __name__ == "__main__":
    typer.run(main)
