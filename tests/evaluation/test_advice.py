"""Which step follows from which errors."""

import pytest

from vocal.evaluation.advice import advise


@pytest.mark.parametrize(
    ("errors", "examples", "gain", "cause", "step"),
    [
        ({"missed": 9, "background": 2}, 5, 0, "missed", "examples"),
        ({"missed": 9, "background": 2}, 5, 8, "missed", "threshold"),
        ({"missed": 9, "background": 2}, 200, 1, "missed", "train"),
        ({"missed": 5, "background": 3, "both": 3}, 20, 0, "background", "noes"),
        ({"background": 9}, 2, 0, "background", "examples"),
        ({"confused": 9}, 20, 0, "confused", "examples"),
        ({"loose": 9}, 5, 0, "loose", "examples"),
        ({"loose": 9}, 15, 0, "loose", "train"),
    ],
)
def test_the_commonest_error_and_the_examples_decide(errors, examples, gain, cause, step):
    advice = advise(errors, 10, examples, gain)
    assert (advice.cause, advice.step) == (cause, step) and advice.why and advice.how


def test_the_cause_is_what_gains_most_and_unused_boxes_come_before_a_small_gain_by_threshold():
    given = {"missed": 9}, 10, 5
    assert advise(*given, gains={"missed": 1, "confused": 20}).cause == "confused"
    assert [advise(*given, gain, unused=5).step for gain in (0, 8, 20)] == ["unused", "unused", "threshold"]
    assert advise({"confused": 9}, 10, 5, 20, unused=5).step == "unused"


def test_a_class_with_next_to_no_error_gets_none():
    assert advise({"missed": 1}, 50, 5) is advise({}, 0, 5) is None
