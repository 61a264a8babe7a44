"""The default detector, on its real networks and real photos, finds what it found before.

`golden.json` is recorded in float32, in which processors agree closely. The format that a processor uses by
default, which may be int8 or bfloat16, is held to the same file with a wider tolerance.

After a change that is meant to move boxes or scores, record it again, and read its diff:

    ./run python -m tests.detectors.test_golden
"""

import json
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch
from PIL import ImageOps
from torchvision.ops import box_iou

import vocal
from vocal.formats.datasets.sample import fetch_sample, read_sample
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, photo_of
from vocal.support.runtime import Runtime


class Tolerance(NamedTuple):
    score: float
    iou: float


GOLDEN = Path(__file__).with_name("golden.json")
CASES = ["names", "boxes"]
TOLERANCES = {"float32": Tolerance(score=0.01, iou=0.98), "auto": Tolerance(score=0.2, iou=0.8)}
FLOOR = 0.1  # the lowest score that is recorded


def largest_objects(sample):
    """For three classes, the photo and box of the largest object. Each has its own photo."""
    rows = sample.boxes.filter(crowd=False).sort("area", descending=True)
    for key in ("class_id", "image_id"):
        rows = rows.unique(key, keep="first", maintain_order=True)
    return {
        sample.vocabulary[row["class_id"]].name: (
            photo_of(sample.images.row(row["image_id"], named=True)),
            [row[key] for key in CORNERS],
        )
        for row in rows.head(3).rows(named=True)
    }


def detections(objects, case, precision):
    """As [photo, name, score, x1, y1, x2, y2], in the mirror images of the objects' photos."""
    with patch("vocal.detector.Runtime", partial(Runtime, precision)):  # `Detector` has no option for it
        examples = objects if case == "boxes" else None
        detector = vocal.Detector([*objects, "person", "giraffe"], examples=examples, device="cpu")
    photos = (ImageOps.mirror(photo) for photo, _ in objects.values())
    return [
        [index, one.name, round(one.score, 3), *(round(corner, 1) for corner in one.box)]
        for index, found in enumerate(detector.detect_many(photos, FLOOR))
        for one in found
    ]


def unmatched(these, those, tolerance):
    """Without those near the floor, whose match may lie below it."""

    def alike(row, other):
        iou = box_iou(torch.tensor([row[3:]]), torch.tensor([other[3:]]))
        return row[:2] == other[:2] and abs(row[2] - other[2]) <= tolerance.score and iou >= tolerance.iou

    clear = [row for row in these if row[2] > FLOOR + tolerance.score]
    return [row for row in clear if not any(alike(row, other) for other in those)]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    fetch_sample(root := tmp_path_factory.mktemp("sample"))
    return largest_objects(read_sample(root))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("precision", TOLERANCES)
def test_the_default_detector_gives_the_recorded_boxes_and_scores(objects, case, precision):
    found, expected = detections(objects, case, precision), json.loads(GOLDEN.read_text())[case]
    tolerance = TOLERANCES[precision]
    assert len(unmatched(expected, [], tolerance)) >= len(objects), "too few are confident enough to compare"
    assert unmatched(expected, found, tolerance) == [], "lost"
    assert unmatched(found, expected, tolerance) == [], "new"


if __name__ == "__main__":
    shown = largest_objects(load_dataset("sample", None))
    recorded = json.dumps({case: detections(shown, case, "float32") for case in CASES})
    GOLDEN.write_text(recorded.replace("[[", "[\n[").replace("], ", "],\n") + "\n")
