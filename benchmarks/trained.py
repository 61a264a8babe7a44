"""Trained detectors beside the bank from the same boxes, and their speed beside YOLO11n's."""

import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated, Any, cast

import numpy as np
import onnxruntime
import torch
import typer
from PIL import Image

import vocal
from benchmarks import cases
from benchmarks.wild import best_f1
from benchmarks.yolo_epoch import offline_yolo
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.jobs.evaluate import evaluate_detector
from vocal.jobs.onnx_model import export_onnx
from vocal.report.markdown import markdown_table

_SIZE = 640, 480
app = typer.Typer()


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
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{(time.perf_counter() - started) / 60:.1f} minutes, and {peak:.1f} GB at most", flush=True)
    (bank := vocal.Detector(classes, negatives=negatives)).save(out / "bank.pt")
    rows = []
    for title, detector in (("bank", bank), (size, trained)):
        evaluation = evaluate_detector(detector, dataset)
        rows.append([title, *(evaluation.figures[key] for key in ("AP50", "AP", "F1")), best_f1(evaluation)])
    print(markdown_table([folder.name, "AP50", "AP", "F1", "best F1"], rows), flush=True)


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
def speed(photo: Path, detectors: list[Path], export: bool = True) -> None:
    """It exports those named small.pt and nano.pt, and then needs `pip install ultralytics` for their peer.

    YOLO has random weights, and its time leaves out its resizing and its NMS; ours has both.
    """
    picture, options = Image.open(photo).convert("RGB").resize(_SIZE), onnxruntime.SessionOptions()
    options.intra_op_num_threads, pixels, rows = torch.get_num_threads(), np.array(picture), []
    for path in detectors:
        detector = vocal.Detector(bank=path)
        took = _milliseconds(partial(_detect_anew, detector, picture), 7)
        rows.append([path.stem, took, path.stat().st_size / 10**6, None])
        if export and path.stem in ("small", "nano"):
            export_onnx(path, None, exported := path.with_suffix(".onnx"), None)
            session = onnxruntime.InferenceSession(exported, options)
            took = _milliseconds(partial(session.run, None, {"image": pixels}), 30)
            boxes, scores, _ = session.run(None, {"image": pixels})
            own = torch.tensor([one.box for one in detector.detect(picture)]).view(-1, 4)
            apart = torch.cdist(own, torch.from_numpy(boxes[scores > detector.threshold / 2]), p=np.inf).amin(
                1
            )
            rows.append(
                [f"{path.stem}, ONNX Runtime", took, exported.stat().st_size / 10**6, float(apart.max())]
            )
    if export:
        with tempfile.TemporaryDirectory() as scratch:
            blank, path = torch.rand(1, 3, *_SIZE[::-1]), Path(scratch, "yolo.onnx")
            network = offline_yolo(Path(scratch)).model.eval().fuse(verbose=False)
            torch.onnx.export(network, (blank,), path, input_names=["image"], verbose=False)
            peer = onnxruntime.InferenceSession(path, options)
        took = _milliseconds(lambda: peer.run(None, {"image": blank.numpy()}), 30)
        rows.append(["YOLO11n, ONNX Runtime", took, None, None])
    print(markdown_table(["", "ms", "MB", "pixels from the library's boxes"], rows))


if __name__ == "__main__":
    app()
