"""A threshold for each class, on stand-in networks."""

import pickle
from statistics import median

import pytest

import vocal
from tests.detectors.fewshot.test_library import pair
from vocal.cli.options import thresholds_given

NAMES = ["bare head", "a=b", "Hat"]


def test_each_class_keeps_its_own_threshold_also_once_it_is_stored(owl_checkpoint, tmp_path):
    photo = pair("red", "blue")
    detector = vocal.Detector("mug, cup", checkpoint=owl_checkpoint)
    everything = detector.detect(photo, 0, all_labels=True)
    middle = median(one.score for one in everything.filter("mug"))
    expected = [one for one in everything if one.name == "cup" or one.score > middle]
    assert {one.name for one in expected} == {"mug", "cup"} and len(expected) < len(everything)
    assert detector.detect(photo, {"MUG": middle, "cup": 0}, all_labels=True) == expected
    detector.threshold, detector.thresholds = 0, {"mug": middle}
    detector.save(tmp_path / "bank.pt")
    loaded = vocal.Detector(bank=tmp_path / "bank.pt", checkpoint=owl_checkpoint)
    for one in (detector, loaded, pickle.loads(pickle.dumps(detector))):
        assert (one.thresholds, one.detect(photo, all_labels=True)) == ({"mug": middle, "cup": 0}, expected)
    assert detector.detect(photo, 0, all_labels=True) == everything
    for wrong, cause in (({"jug": 0.5}, "no class 'jug'"), ({"mug": 45}, "of 'mug' cannot be 45")):
        with pytest.raises(vocal.VocalError, match=cause):
            detector.thresholds = wrong


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (None, None),
        (["0,3"], 0.3),
        (["Bare  Head = .45", "a=b=1"], {"bare head": 0.45, "a=b": 1}),
        (["hat=0.5", "0"], {"bare head": 0, "a=b": 0, "Hat": 0.5}),
    ],
)
def test_thresholds_as_they_are_typed(texts, expected):
    assert thresholds_given(texts, NAMES) == expected


@pytest.mark.parametrize("text", ["hat", "hat=", "nan", "45", "cap=0.3"])
def test_a_wrong_one_is_refused(text):
    with pytest.raises(vocal.VocalError):
        thresholds_given([text], NAMES)
