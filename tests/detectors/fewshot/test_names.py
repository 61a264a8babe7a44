"""Phrases and colours through the library, on stand-in networks."""

import pickle

import pytest

import vocal
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from vocal.classes import GivenClass

NAMES = ["red mug", "person without a hat", "person with a blue hat", "cat"]


@pytest.mark.parametrize("network", ["owl_checkpoint", "checkpoint"])
def test_only_the_given_names_are_reported_also_after_saving_and_adding(request, network, tmp_path):
    checkpoint, photo = request.getfixturevalue(network), pair("red", "blue")
    detector = vocal.Detector(NAMES, checkpoint=checkpoint)
    found = detector.detect(photo, 0)
    assert detector.names == found.names == NAMES
    assert {one.name for one in found} & set(NAMES[1:3])
    assert pickle.loads(pickle.dumps(detector)).detect(photo, 0) == found
    vocal.Detector(NAMES[:2], checkpoint=checkpoint).save(tmp_path / "bank.pt")
    later = vocal.Detector(bank=tmp_path / "bank.pt", checkpoint=checkpoint)
    later.add(NAMES[2:])
    assert [one.score for one in later.detect(photo, 0)] == pytest.approx([o.score for o in found], abs=0.01)


def test_a_phrase_uses_the_examples_of_its_object_and_leaves_other_classes_alone(owl_checkpoint):
    examples, photo = {"mug": (pair("red", "blue"), LEFT)}, pair("blue", "red")
    plain, phrased = (
        vocal.Detector(names, examples=examples, checkpoint=owl_checkpoint).detect(photo, 0)
        for names in ("cat", "cat, mug with a lid, mug without a lid")
    )
    others = [one for one in phrased if " " not in one.name]
    assert [one.score for one in others] == pytest.approx([one.score for one in plain], abs=1e-5)
    mug = next(one for one in others if one.name == "mug")
    assert sum(one.score for one in phrased if " " in one.name and one.box == mug.box) == pytest.approx(
        mug.score
    )


def test_a_phrase_that_cannot_be_read_is_refused_unless_examples_show_it(owl_checkpoint, capsys):
    photo = pair("red", "blue")
    with pytest.raises(vocal.VocalError, match=r'cannot read "no helmet".*"person without a helmet"'):
        vocal.Detector("cat, no helmet", checkpoint=owl_checkpoint)
    shown = vocal.Detector("no helmet", examples={"no helmet": (photo, RIGHT)}, checkpoint=owl_checkpoint)
    assert shown.detect(photo, 0) and not shown.unreadable_names
    with pytest.raises(vocal.VocalError, match="cannot read"):
        shown.add("not a cat")
    of_dataset = vocal.Detector(["cat", GivenClass("no helmet", declared=True)], checkpoint=owl_checkpoint)
    assert {one.name for one in of_dataset.detect(photo, 0)} == {"cat"}
    assert of_dataset.unreadable_names == ["no helmet"] and "it finds nothing" in capsys.readouterr().err
