"""A GPU beside the CPU of its machine: the time to fit and to detect, and how far the boxes agree."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
import typer
from torchvision.ops import box_iou

from benchmarks.uncached import own_cache
from vocal.detector import Detector
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import photo_of
from vocal.formats.detections import Detection
from vocal.jobs.evaluate import evaluate_detector
from vocal.report.markdown import markdown_table

_SAME_IOU = 0.8
_COLUMNS = [
    "Device",
    "Fit, s",
    "A photo, ms",
    "In a batch, ms",
    "AP50",
    "CPU's boxes found, %",
    "GPU memory, GB",
]


def _shared(theirs: Sequence[Detection], ours: Sequence[Detection]) -> int:
    """How many of `theirs` are among `ours`."""
    these, those = (torch.tensor([one.box for one in found]).view(-1, 4) for found in (theirs, ours))
    alike = [[one.name == other.name for other in ours] for one in theirs]
    same = torch.tensor(alike, dtype=torch.bool).view(len(theirs), len(ours))
    return int((same & (box_iou(these, those) > _SAME_IOU)).any(1).sum())


def main(dataset: Path, device: str = "cuda", examples: int = 5, photos: int = 24) -> None:
    """Each device fits its own bank. With `--examples 0` the classes have only their names."""
    labelled = read_for_scoring(dataset, None, None, needs_training=True)
    classes = classes_of(labelled, examples, 0)[0]
    pictures = [photo_of(row) for row in labelled.images.filter("scored").head(photos).rows(named=True)]
    rows, reference = [], None
    for name in ("cpu", device):
        with own_cache():  # loads the networks, and warms them up
            list(Detector(cast(Any, classes), device=name).detect_many(pictures))
        with own_cache():
            times = [time.perf_counter()]
            detector = Detector(cast(Any, classes), device=name)
            times.append(time.perf_counter())
            for picture in pictures:
                next(detector.detect_many([picture], cache=False))
            times.append(time.perf_counter())
            found = list(detector.detect_many(pictures, cache=False))
            times.append(time.perf_counter())
            ap50 = evaluate_detector(detector, labelled).figures["AP50"]
        reference = reference or found
        fit, *detecting = torch.tensor(times, dtype=torch.float64).diff().tolist()
        total = sum(map(len, reference))
        shared = 100 * sum(map(_shared, reference, found)) / total if total else None
        memory = torch.cuda.max_memory_allocated() / 10**9 if name.startswith("cuda") else None
        rows.append([name, fit, *(1000 * one / len(pictures) for one in detecting), ap50, shared, memory])
    print(markdown_table(_COLUMNS, rows))


if __name__ == "__main__":
    typer.run(main)
