"""The exported model beside the library, with the same bank on the same scored photos."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated, Any, cast

import numpy as np
import onnxruntime
import polars as pl
import torch
import typer
from PIL import Image

from benchmarks.uncached import own_cache
from vocal.detector import Detector
from vocal.detectors.fewshot.model import FewShotModel
from vocal.detectors.predictor import Predictor
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import DETECTIONS, Dataset, photo_of
from vocal.jobs.onnx_model import export_onnx
from vocal.report.markdown import markdown_table
from vocal.support.runtime import Runtime

Find = Callable[[Image.Image], list[tuple[Any, ...]]]  # (class, score, x1, y1, x2, y2)
_HEADER = "set", "photos", "tiles", "library AP50", "ONNX AP50", "time ratio", "export, CPU s"


def scored(find: Find, dataset: Dataset) -> tuple[float, float]:
    """AP50 as `vocal evaluate` counts it, and the CPU seconds of a photo."""
    images, start = dataset.images, time.process_time()
    rows = [(row["image_id"], *one, None) for row in images.rows(named=True) for one in find(photo_of(row))]
    seconds = (time.process_time() - start) / len(images)
    truth = dataset.boxes.join(images, on="image_id", how="semi")
    scorer = Scorer(images, truth, list(range(len(dataset.vocabulary))), "box", 300)
    return fmean(scorer.score(pl.LazyFrame(rows, DETECTIONS, orient="row"))["AP50"]), seconds


def compared(dataset: Dataset, shots: int, views: int | None, float32: bool, folder: Path) -> list[Any]:
    detector = Detector(cast(Any, classes_of(dataset, shots, 0)[0]))
    detector.save(folder / "bank.pt")
    bank, start = detector._bank, time.process_time()
    export_onnx(folder / "bank.pt", None, folder / "model.onnx", None)
    exporting, options = time.process_time() - start, onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)

    if float32:
        scorer = cast(FewShotModel, detector._model).scorer
        detector._predictor = Predictor(FewShotModel(scorer, Runtime("float32")), bank)

    def by_library(photo: Image.Image) -> list[tuple[Any, ...]]:
        return [(bank.names.index(one.name), one.score, *one.box) for one in detector.detect(photo, 0.001)]

    def by_onnx(photo: Image.Image) -> list[tuple[Any, ...]]:
        boxes, scores, labels = (part.tolist() for part in session.run(None, {"image": np.asarray(photo)}))
        return [(label, score, *box) for box, score, label in zip(boxes, scores, labels, strict=True)]

    images = dataset.images.filter("scored")
    if views and bank.tiles > 1:
        images = images.head(views // (1 + bank.tiles**2))
    library, _ = scored(by_library, replace(dataset, images=images))
    exported, seconds = scored(by_onnx, replace(dataset, images=images))
    with own_cache():
        by_library(Image.new("RGB", (64, 64)))  # with a full cache, the networks load only now
        _, library_seconds = scored(by_library, replace(dataset, images=images.head(1)))
    ratio = seconds / library_seconds
    return [
        len(images),
        bank.tiles**2 * (bank.tiles > 1),
        library,
        exported,
        ratio,
        exporting,
    ]


def main(
    folder: Path = Path("../shared/data/wild"),
    shots: int = 5,
    only: Annotated[str, typer.Option(help="Some of the datasets, separated by commas.")] = "",
    views: Annotated[
        int | None, typer.Option(help="With tiles, the first photos that make so many pictures.")
    ] = None,
    float32: Annotated[bool, typer.Option(help="The library searches in the model's number format.")] = False,
) -> None:
    rows = []
    for name in only.split(",") if only else sorted(path.name for path in folder.iterdir() if path.is_dir()):
        with TemporaryDirectory() as scratch:
            dataset = read_for_scoring(folder / name, None, None, needs_training=True)
            rows.append([name, *compared(dataset, shots, views, float32, Path(scratch))])
        print(markdown_table(list(_HEADER), rows), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
