"""The kinds of error and their gains, against tidecv and hotcoco on one planted case."""

import random

import polars as pl
import pytest
from hotcoco import COCO, COCOeval

from vocal.evaluation.errors import ap50_gains, confusions, error_counts, likely_missing_labels
from vocal.evaluation.matching import matched
from vocal.formats.datasets.tables import BOXES, CORNERS, DETECTIONS

TIDE = {"missed": "Miss", "loose": "Loc", "duplicate": "Dupe", "confused": "Cls", "both": "Both"}
TIDE |= {"background": "Bkg"}
# From tidecv 1.0.1 on `planted()`: `TIDERun.error_dict`, and each class's AP before and after `fix_errors`.
COUNTS = {"missed": 14, "loose": 27, "duplicate": 23, "confused": 17, "both": 8, "background": 65}
GAINS = {
    0: [10.252, 13.441, 1.083, 3.614, 0.823, 4.413],
    1: [5.023, 26.811, 1.197, 6.932, 0.039, 4.098],
    2: [5.566, 20.586, 0.922, 4.467, 0.777, 7.365],
}


def tables(found, objects):
    """From rows of (photo, class, score, corners) and of (photo, class, corners)."""
    return (
        pl.DataFrame([(*row[:3], *row[3], None) for row in found], DETECTIONS, orient="row"),
        pl.DataFrame([(*row[:2], *row[2], 1.0, False, None) for row in objects], BOXES, orient="row"),
    )


def planted():
    """Three classes of overlapping objects, with boxes that are shifted, renamed, repeated or astray."""
    rng, found, objects = random.Random(0), [], []

    def box(x, y, shift=0):
        x, y = (corner + shift * (2 * rng.random() - 1) for corner in (x, y))
        return x, y, x + 40, y + 30

    for photo in range(24):
        for _ in range(photo % 8):
            name, x, y = int(3 * rng.random()), 200 * rng.random(), 150 * rng.random()
            objects.append((photo, name, box(x, y)))
            for shift in [3, 4, 22][: int(4 * rng.random())] if rng.random() < 0.7 else [16]:
                said = name if rng.random() < 0.75 else int(3 * rng.random())
                found.append((photo, said, rng.random(), box(x, y, shift)))
        found += [(photo, name, rng.random() ** 2, box(100, 75, 100)) for name in range(3)]
    return tables(found, objects)


def test_counts_and_each_class_s_gains_are_tidecv_s():
    detections, objects = matched(*planted())
    assert error_counts(detections, objects, None) == COUNTS
    for class_id, gains in ap50_gains(detections, objects).items():
        assert list(gains.values()) == pytest.approx(GAINS[class_id], abs=0.01)


def test_counts_and_mean_gains_are_hotcoco_s():
    found, truth = planted()

    def rows(table, **more):
        return [
            {"id": i + 1, "image_id": row["image_id"], "category_id": row["class_id"], "area": 1200}
            | {"bbox": [row["x1"], row["y1"], 40, 30], "score": row.get("score")}
            | more
            for i, row in enumerate(table.rows(named=True))
        ]

    images, classes = (
        [{"id": i, "name": str(i), "width": 300, "height": 300} for i in range(n)] for n in (24, 3)
    )
    labels = COCO({"images": images, "categories": classes, "annotations": rows(truth, iscrowd=0)})
    judge = COCOeval(labels, labels.load_res(rows(found)), "bbox")
    judge.evaluate()
    theirs, (detections, objects) = judge.tide_errors(), matched(found, truth)
    gains = ap50_gains(detections, objects).values()
    for kind, count in error_counts(detections, objects, None).items():
        assert count == theirs["counts"][TIDE[kind]]
        assert sum(one[kind] for one in gains) / 3 == pytest.approx(
            100 * theirs["delta_ap"][TIDE[kind]], abs=0.01
        )


def test_a_class_without_any_box_gains_all_by_its_misses():
    gains = ap50_gains(*matched(*tables([], [(0, 0, (0, 0, 9, 9))])))
    assert gains == {0: dict.fromkeys(TIDE, 0) | {"missed": 100}}


def test_a_confusion_counts_for_both_classes_unless_the_object_is_found_too():
    here, there = (0, 0, 9, 9), (20, 0, 29, 9)
    found = [(0, 1, 0.9, here), (0, 1, 0.8, there), (0, 0, 0.7, there)]
    detections, objects = matched(*tables(found, [(0, 0, here), (0, 0, there)]))
    assert [error_counts(detections, objects, one)["confused"] for one in (0, 1, None)] == [1, 2, 2]
    assert confusions(detections, objects) == {(0, 0): 1, (0, 1): 1, (None, 1): 1}


def test_the_confusion_matrix_counts_each_object_and_each_box_once():
    found, truth = planted()
    counts = confusions(*matched(found, truth))
    for side, table in enumerate((truth, found)):
        for class_id, total in table["class_id"].value_counts().rows():
            assert sum(count for pair, count in counts.items() if pair[side] == class_id) == total


def test_a_label_that_was_left_out_is_listed_and_a_weak_false_alarm_is_not():
    boxes = [(20 * i, 0, 20 * i + 9, 9) for i in range(8)]
    found = [(0, 0, score, box) for score, box in zip([0.9, 0.8, 0.7, 0.6, 0.85, 0.3], boxes, strict=False)]
    found += [(0, 0, 0.88, boxes[0]), (0, 1, 0.99, boxes[7])]  # a duplicate, and a class that is never right
    detections, _ = matched(*tables(found, [(0, 0, box) for box in boxes[:4]]))
    assert likely_missing_labels(detections)[CORNERS].rows() == [boxes[4]]
