"""Objects that move more than their own size between frames."""

import numpy as np
import pytest

from tests.jobs.test_video import followed
from vocal.formats.detections import Detection


def ball(x, y=0, name="ball", score=0.8, side=1):
    """In sizes of 20 pixels."""
    return Detection(name, score, (20 * x, 20 * y, 20 * (x + side), 20 * (y + side)))


@pytest.mark.parametrize("step", [0.6, 0.9, 1.25, 3, 8])
@pytest.mark.parametrize("count", [3, 7])
def test_a_fast_object_has_one_id_from_its_first_frame(step, count):
    assert followed(*([ball(step * i)] for i in range(count))) == ([[1]] * count, {"ball": 1})


@pytest.mark.parametrize(
    "places",
    [
        [(2 * i, 0.2 * (i - 6) ** 2) for i in range(13)],
        [(9 - abs(2 * i - 9), i / 2) for i in range(12)],
        [(max(0, 2 * i - 10), 0) for i in range(12)],
        [(min(10, 2 * i), 0) for i in range(12)],
        [(15 * (1 - 0.85**i), 0) for i in range(30)],
        [(0.06 * i**2, 0) for i in range(25)],
    ],
    ids=["thrown", "bounces", "kicked", "caught", "slows", "speeds up"],
)
def test_a_change_of_course_makes_no_new_object(places):
    assert followed(*([ball(*place)] for place in places))[0] == [[1]] * len(places)


def test_a_fast_object_is_found_again_after_a_gap_under_any_label():
    frames = [[ball(2 * i)] for i in range(10)]
    frames[4:7] = [], [], [ball(12, name="egg", score=0.3)]
    assert followed(*frames) == ([[1]] * 4 + [[], []] + [[1]] * 4, {"ball": 1})


@pytest.mark.parametrize(
    "other",
    [lambda i: (2 * i, 1.5), lambda i: (19 - 2 * i, 0.4), lambda i: (2 * i - 7, 0), lambda i: (11, 0)],
    ids=["beside", "against", "behind", "at rest"],
)
def test_two_objects_keep_their_own_ids(other):
    ids, counts = followed(*([ball(2 * i), ball(*other(i))] for i in range(10)))
    assert ids in ([[1, 2]] * 10, [[2, 1]] * 10)
    assert counts == {"ball": 2}


def test_an_object_that_appears_as_another_leaves_is_another():
    flight = [[ball(2 * i)] for i in range(5)]
    assert followed(*flight, *flight)[0] == [[1]] * 5 + [[2]] * 5
    assert followed(*[[ball(0)]] * 4, *[[ball(1.5)]] * 4)[0] == [[1]] * 4 + [[2]] * 4


def test_stray_boxes_start_no_track():
    places = np.random.default_rng(0).permutation([(2 * x, 2 * y) for x in range(8) for y in range(6)])
    assert followed(*([ball(x + i % 3 / 3, y)] for i, (x, y) in enumerate(places[:30])))[1] == {}
    assert followed(*([ball(2 * i, name=name)] for i, name in enumerate("abcd")))[1] == {}
    assert followed(*([ball(3 * i, side=1 + i % 2)] for i in range(6)))[1] == {}
    assert followed(*([ball(2 * i, score=0.3)] for i in range(6)))[1] == {}
