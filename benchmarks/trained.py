"""Trained detectors beside the bank from the same boxes, and their speed beside YOLO11n's."""

import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Annotated, Any, cast

import torch
import typer
from PIL import Image

import vocal
from benchmarks import cases
from benchmarks.wild import best_f1
from benchmarks.yolo_epoch import offline_yolo
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.onnx_file import YOLO, model_input, read_facts
from vocal.jobs.evaluate import evaluate_detector
from vocal.report.markdown import markdown_table
from vocal.support.extras import extra
from vocal.support.files import read_json, write_json

_SIZE, _FIGURES = (640, 480), ("AP50", "AP", "AP50_all_labels", "F1")
app = typer.Typer()


def _print_cost(started: float) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{(time.perf_counter() - started) / 60:.1f} minutes, and {peak:.1f} GB at most", flush=True)


@app.command()
def accuracy(
    folder: Path,
    out: Annotated[Path, typer.Argument(help="It gets the bank and the trained detector.")],
    shots: Annotated[int | None, typer.Option(help="Boxes a class. Default: all.")] = None,
    size: str = "large",
    unlabelled: Path | None = None,
) -> None:
    """Training never sees the dataset's `val`, which scores both."""
    dataset, started = read_for_scoring(folder, None, None, needs_training=True), time.perf_counter()
    classes, negatives = cast(Any, classes_of(dataset, shots, 0))
    out.mkdir(parents=True, exist_ok=True)
    trained = vocal.train(
        classes, negatives=negatives, unlabelled=unlabelled, size=size, out=out / f"{size}.pt"
    )
    _print_cost(started)
    (bank := vocal.Detector(classes, negatives=negatives)).save(out / "bank.pt")
    rows = []
    for title, detector in (("bank", bank), (size, trained)):
        evaluation = evaluate_detector(detector, dataset)
        rows.append([title, *(evaluation.figures[key] for key in _FIGURES), best_f1(evaluation)])
    print(markdown_table([folder.name, *_FIGURES, "best F1"], rows), flush=True)


@app.command()
def memory(annotations: Path, photos: Path, count: int, size: str = "nano", minutes: float = 4) -> None:
    """Trains on `count` labelled photos. They are a stand-in: copies of those in a COCO file."""
    content, images, boxes = read_json(annotations, dict), [], []
    with tempfile.TemporaryDirectory() as scratch:
        for place, image in zip(range(count), cycle(content["images"])):
            shutil.copy(photos / image["file_name"], Path(scratch, name := f"{place}.jpg"))
            images.append(image | {"id": place, "file_name": name})
            boxes += [
                one | {"image_id": place} for one in content["annotations"] if one["image_id"] == image["id"]
            ]
        numbered = [one | {"id": place} for place, one in enumerate(boxes)]
        write_json(Path(scratch, "instances.json"), content | {"images": images, "annotations": numbered})
        started = time.perf_counter()
        vocal.train(examples=scratch, size=size, minutes=minutes)
    _print_cost(started)


@app.command()
def sizes(folder: Path, detector: Path, photos: int = 4) -> None:
    """How many objects get a box at other sizes than the examples', and how many there are."""
    dataset = read_for_scoring(folder, None, None, needs_training=False)
    print(cases.at_other_sizes(vocal.Detector(bank=detector), cases.scored_photos(dataset, photos)))


def _detect_anew(detector: vocal.Detector, picture: Image.Image) -> None:
    next(detector.detect_many([picture], cache=False))


def _milliseconds(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return 1000 * median(times)


@app.command()
def speed(photo: Path, detectors: list[Path]) -> None:
    """An export's time is ONNX Runtime's alone. Their peer needs `pip install ultralytics`.

    YOLO has random weights, and its time leaves out its resizing and its NMS; ours has both.
    """
    onnxruntime = extra("onnxruntime", "onnx")
    picture, options = Image.open(photo).convert("RGB").resize(_SIZE), onnxruntime.SessionOptions()
    options.intra_op_num_threads, rows = torch.get_num_threads(), []

    def in_runtime(path: Path, layout: str, size: tuple[int, int]) -> float:
        session = onnxruntime.InferenceSession(path, options)
        return _milliseconds(partial(session.run, None, model_input(picture, layout, size)), 30)

    for path in detectors:
        if path.suffix == ".onnx":
            facts = read_facts(path.read_bytes(), path)
            took = in_runtime(path, facts["layout"], tuple(facts["usual_size"]))
        else:
            took = _milliseconds(partial(_detect_anew, vocal.Detector(bank=path), picture), 7)
        rows.append([path.name, took, path.stat().st_size / 10**6])
    if any(path.suffix == ".onnx" for path in detectors):
        with tempfile.TemporaryDirectory() as scratch:
            blank, path = torch.rand(1, 3, *_SIZE[::-1]), Path(scratch, "yolo.onnx")
            network = offline_yolo(Path(scratch)).model.eval().fuse(verbose=False)
            torch.onnx.export(network, (blank,), path, input_names=["images"], verbose=False)
            rows.append(["YOLO11n", in_runtime(path, YOLO, _SIZE), None])
    print(markdown_table(["", "ms", "MB"], rows))


if __name__ == "__main__":
    app()
