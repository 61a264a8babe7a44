"""A student beside its teacher, and its speed beside YOLO11n's."""

import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, cast

import numpy as np
import onnxruntime
import torch
import typer
from PIL import Image

from benchmarks.yolo_epoch import offline_yolo
from vocal.cli.distill import distill
from vocal.detector import Detector
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.jobs.evaluate import evaluate_detector
from vocal.jobs.onnx_model import export_onnx
from vocal.report.markdown import markdown_table

_SIZE = 640, 480
app = typer.Typer()


@app.command()
def accuracy(dataset: Path, photos: Path, out: Path) -> None:
    """The teacher has five boxes a class of `dataset`, whose `val` scores both. `out` gets the two banks."""
    labelled, started = read_for_scoring(dataset, None, None, needs_training=True), time.perf_counter()
    out.mkdir(parents=True, exist_ok=True)
    Detector(cast(Any, classes_of(labelled, 5, 0)[0])).save(out / "bank.pt")
    distill([photos], bank=out / "bank.pt", out=out / "fast.pt")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{(time.perf_counter() - started) / 60:.1f} minutes, and {peak:.1f} GB at most")
    rows = []
    for title, name in (("teacher", "bank.pt"), ("student", "fast.pt")):
        figures = evaluate_detector(Detector(bank=out / name), labelled).figures
        rows.append([title, *(figures[key] for key in ("AP50", "AP", "F1"))])
    print(markdown_table([dataset.name, "AP50", "AP", "F1"], rows))


def _milliseconds(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return 1000 * median(times)


@app.command()
def speed(out: Path, photo: Path) -> None:
    """For the banks in `out`. It needs `pip install ultralytics`, whose network gets random weights.

    YOLO's time leaves out its resizing and its NMS; the student's has both.
    """
    picture, options = Image.open(photo).convert("RGB").resize(_SIZE), onnxruntime.SessionOptions()
    options.intra_op_num_threads, pixels = torch.get_num_threads(), np.array(picture)
    teacher, student = (Detector(bank=out / name) for name in ("bank.pt", "fast.pt"))
    export_onnx(out / "fast.pt", None, exported := out / "fast.onnx", None)
    with tempfile.TemporaryDirectory() as scratch:
        blank, path = torch.rand(1, 3, *_SIZE[::-1]), Path(scratch, "yolo.onnx")
        network = offline_yolo(Path(scratch)).model.eval().fuse(verbose=False)
        torch.onnx.export(network, (blank,), path, input_names=["image"], verbose=False)
        peer, ours = (onnxruntime.InferenceSession(one, options) for one in (path, exported))
    runs = {
        "teacher": (lambda: next(teacher.detect_many([picture], cache=False)), 5),
        "student": (lambda: student.detect(picture), 50),
        "student, ONNX Runtime": (lambda: ours.run(None, {"image": pixels}), 50),
        "YOLO11n, ONNX Runtime": (lambda: peer.run(None, {"image": blank.numpy()}), 50),
    }
    print(markdown_table(["", "ms"], [[title, _milliseconds(*run)] for title, run in runs.items()]))
    boxes, scores, _ = ours.run(None, {"image": pixels})
    own = np.array([one.box for one in student.detect(picture)]).reshape(-1, 4)
    apart = np.abs(own - boxes[scores > student.threshold]).max(initial=0)
    print(f"{exported.stat().st_size / 10**6:.1f} MB; {len(own)} boxes, within {apart:.3f} px of PyTorch's")


if __name__ == "__main__":
    app()
