"""The default detector, on its real networks and real photos, finds what it found before.

After a change that is meant to move its boxes or scores, write golden.json again, and read the difference:

    python -m tests.detectors.test_golden
"""

import json
from pathlib import Path

import pytest
import torch
from PIL import ImageOps
from torchvision.ops import box_iou

import vocal
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, photo_of

GOLDEN = Path(__file__).with_name("golden.json")
CASES = ["names", "boxes"]
# Processors compute in float32, int8 or bfloat16, so only confident detections count, with some slack.
CONFIDENT, SCORE_SLACK, LEAST_IOU = 0.25, 0.1, 0.8


def largest_objects():
    """The photo and box of the largest object in `sample`, for two classes."""
    sample = load_dataset("sample", None)
    rows = sample.boxes.filter(crowd=False).sort("area", descending=True)
    for key in ("class_id", "image_id"):
        rows = rows.unique(key, keep="first", maintain_order=True)
    return {
        sample.vocabulary[row["class_id"]].name: (
            photo_of(sample.images.row(row["image_id"], named=True)),
            [row[key] for key in CORNERS],
        )
        for row in rows.head(2).rows(named=True)
    }


def detections(case):
    """As [photo, name, score, x1, y1, x2, y2], in the mirror images of those photos."""
    objects = largest_objects()
    detector = vocal.Detector([*objects, "person", "giraffe"], examples=objects if case == "boxes" else None)
    photos = (ImageOps.mirror(photo) for photo, _ in objects.values())
    return [
        [index, one.name, round(one.score, 3), *(round(corner, 1) for corner in one.box)]
        for index, found in enumerate(detector.detect_many(photos, CONFIDENT - SCORE_SLACK))
        for one in found
    ]


def unmatched(these, those):
    def alike(row, other):
        overlap = box_iou(torch.tensor([row[3:]]), torch.tensor([other[3:]]))
        return row[:2] == other[:2] and abs(row[2] - other[2]) <= SCORE_SLACK and overlap >= LEAST_IOU

    return [row for row in these if row[2] > CONFIDENT and not any(alike(row, other) for other in those)]


@pytest.mark.parametrize("case", CASES)
def test_the_default_detector_gives_the_recorded_boxes_and_scores(case):
    found, expected = detections(case), json.loads(GOLDEN.read_text())[case]
    assert any(row[2] > CONFIDENT for row in expected)
    assert {"lost": unmatched(expected, found), "new": unmatched(found, expected)} == {"lost": [], "new": []}


if __name__ == "__main__":
    recorded = json.dumps({case: detections(case) for case in CASES})
    GOLDEN.write_text(recorded.replace("[[", "[\n[").replace("], ", "],\n") + "\n")
