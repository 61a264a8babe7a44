"""A precision is given only where it is near the truth. The detections are planted."""

import random

import pytest
from scipy.stats import binomtest

from vocal.evaluation.held_out import Trial, _judge
from vocal.formats.answered import Answered
from vocal.formats.detections import Detection


def box(place, side=50):
    return 100.0 * place, 0.0, 100.0 * place + side, float(side)


OBJECTS = [("cat", box(place)) for place in range(4)] + [("dog", box(4))]
HITS = [Detection("cat", 0.9, corners) for _, corners in OBJECTS[:4]]
STRAYS = [Detection("cat", 0.5, box(place)) for place in range(10, 14)]
NO_ERRORS = dict.fromkeys(["missed", "loose", "duplicate", "confused", "both", "background"], 0)


def rated(photos, threshold=0.25):
    result = {"cat": Trial(), "dog": Trial()}
    for found, answered in photos:
        _judge(found, answered, result)
    return result["cat"].at(threshold)


def test_boxes_that_nobody_has_judged_leave_no_figure_but_complete_photos_give_one():
    partial = [(HITS + STRAYS, Answered(OBJECTS))] * 20
    unknown = {"precision": None, "precision_interval": None}
    assert rated(partial) == {"objects": 80, "recall": 100, "errors": NO_ERRORS} | unknown
    assert rated(partial, threshold=0.6)["precision"] == 100  # above all that are unjudged
    for marked in (Answered(OBJECTS, complete=True), Answered(OBJECTS, closed={"cat"})):
        assert rated([*partial, (HITS + STRAYS, marked)])["precision"] is None
        assert rated(partial + [(HITS + STRAYS, marked)] * 12)["precision"] == 50


@pytest.mark.parametrize(
    ("wrong", "denied"),
    [(box(0, 20), []), (box(4), []), (box(9), [("cat", box(9))])],
    ids=["a part", "another class", "a no"],
)
def test_a_box_that_the_answers_contradict_is_a_mistake(wrong, denied):
    assert rated([([*HITS, Detection("cat", 0.5, wrong)], Answered(OBJECTS, denied))] * 16)["precision"] == 80


def test_photos_that_disagree_count_as_few_however_many_boxes_they_have():
    good, bad = (HITS, Answered(OBJECTS, complete=True)), (STRAYS, Answered(complete=True))
    assert rated([good, bad] * 8)["precision"] is None
    assert rated([good, bad] * 45)["precision"] == 50


def test_few_photos_give_wilsons_interval_for_as_many_boxes():
    figures = rated([(HITS + STRAYS, Answered(OBJECTS, complete=True))] * 4)
    low, high = binomtest(2, 4).proportion_ci(method="wilson")
    assert figures["precision"] is None
    assert figures["precision_interval"] == pytest.approx(
        {"low": 100 * low, "likeliest": 50, "high": 100 * high}, abs=0.01
    )


def test_nine_figures_in_ten_are_within_15_points_of_the_truth():
    rng, errors = random.Random(0), []
    for _ in range(60):
        truth, count = rng.uniform(0.3, 0.95), rng.randint(2, 45)
        drawn = [
            [hit if rng.random() < truth else stray for hit, stray in zip(HITS, STRAYS, strict=True)]
            for _ in range(count)
        ]
        figure = rated([(found, Answered(OBJECTS, complete=True)) for found in drawn])["precision"]
        errors += [] if figure is None else [abs(figure - 100 * truth)]
    assert 20 < len(errors) < 60 and sum(error > 15 for error in errors) < len(errors) / 10


def test_one_crowded_photo_among_sparse_ones_gives_no_figure():
    crowd = [("cat", box(place)) for place in range(300)]
    crowded = [Detection("cat", 0.9, corners) for _, corners in crowd], Answered(crowd, complete=True)
    assert rated([crowded] + [(STRAYS, Answered(OBJECTS, complete=True))] * 5)["precision"] is None


def test_each_error_has_its_kind():
    planted = [
        ("cat", 0.9, box(0)),
        ("cat", 0.8, box(0, 49)),
        ("cat", 0.7, box(1, 20)),
        ("dog", 0.6, box(2)),
        ("cat", 0.5, box(9)),
        ("cat", 0.2, box(3)),
    ]
    photos = [([Detection(*one) for one in planted], Answered(OBJECTS, complete=True))] * 2
    assert rated(photos)["errors"] == dict.fromkeys(NO_ERRORS, 2) | {"both": 0}
    assert rated(photos, 0.85)["errors"] == NO_ERRORS | {"missed": 6}
