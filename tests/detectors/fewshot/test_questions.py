"""Choosing questions, and judging a detector on held-out answers."""

from pathlib import Path

import pytest

import vocal
from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teaching import folder_of_pairs
from vocal.classes import Example, GivenClass
from vocal.detectors.fewshot.model import FewShotModel
from vocal.detectors.predictor import Predictor
from vocal.detectors.questions import best_questions
from vocal.formats.answered import Answered
from vocal.formats.detections import Detection
from vocal.formats.given import Given
from vocal.teach.tally import Tally


def at(place, name, score):
    return Detection(name, score, (100.0 * place, 0.0, 100.0 * place + 50, 50.0))


def test_a_doubtful_box_is_asked_first_but_a_class_without_examples_needs_a_yes():
    given = Given([GivenClass("known", examples=[Example("a.jpg", LEFT)] * 9), GivenClass("new")])
    found = [
        at(0, "known", 0.99),
        at(1, "known", 0.4),
        at(2, "known", 0.01),
        at(3, "new", 0.4),
        at(4, "new", 0.9),
    ]
    assert [one for _, one in best_questions([("b.jpg", found)], given, 2)] == [found[4], found[1]]


def test_one_object_gets_one_question_at_a_time_and_none_that_is_answered():
    given, found = Given([GivenClass("cat"), GivenClass("dog")]), [at(0, "cat", 0.5), at(0, "dog", 0.5)]
    assert len(best_questions([("a.jpg", found)], given, 9)) == 1
    assert Answered(denied=[("cat", found[0].box)]).open_among(found) == found[1:]
    assert Answered(confirmed=[("cat", found[0].box)]).open_among(found) == []


@pytest.mark.parametrize("name", ["cat", "dog"])
@pytest.mark.parametrize("box", [(5, 5, 20, 20), (30, 10, 60, 30), (0, 0, 100, 100)])
def test_no_question_is_about_a_part_of_a_confirmed_object_or_a_box_around_it(name, box):
    said, found = Answered([("cat", at(0, "", 0).box)]), [Detection(name, 0.5, box), at(1, name, 0.5)]
    assert said.worth_asking(found) == found[1:]


def test_another_class_may_still_be_suggested_within_a_confirmed_object():
    found = [Detection(name, 0.5, (5, 5, 20, 20)) for name in ("cat", "collar")]
    assert Answered([("cat", at(0, "", 0).box)]).open_among(found) == found[1:]


def test_no_photo_is_judged_by_a_detector_that_learned_from_it(tmp_path, owl_checkpoint, monkeypatch):
    files = sorted(folder_of_pairs(tmp_path / "photos").iterdir())
    examples, negatives = (
        {"red": [(file, LEFT) for file in files]},
        {"red": [(file, RIGHT) for file in files]},
    )
    detector = vocal.Detector(examples=examples, negatives=negatives, checkpoint=owl_checkpoint)
    learned, judged, fitted, selected = [], [], FewShotModel.fit, Predictor.select

    def fit(model, given, *arguments):
        learned.append({one.photo for one in given.classes[0].examples + given.classes[0].negatives})
        return fitted(model, given, *arguments)

    def judge(predictor, extracted, *arguments):
        judged.append((extracted.photo.source, extracted.photo.source in learned[-1]))
        return selected(predictor, extracted, *arguments)

    monkeypatch.setattr(FewShotModel, "fit", fit)
    monkeypatch.setattr(Predictor, "select", judge)
    assert detector.estimate()["red"]["objects"] == 6
    assert sorted(judged) == [(file, False) for file in files]


def test_a_photo_counted_again_replaces_its_earlier_count():
    (tally := Tally()).put("a", [(1, 0.9), (1, 0.25), (2, 0.5)])
    tally.put("b", [(1, 0.251)])
    tally.put("a", [(1, 0.25), (1, 1.0)])
    assert [tally.above(1)[step] for step in (0, 24, 25, 26, 99)] == [3, 3, 2, 1, 1]
    assert not any(tally.above(2))


def test_a_banks_own_photos_are_held_out_too_and_without_them_it_says_why(
    tmp_path, owl_checkpoint, monkeypatch
):
    files = sorted(folder_of_pairs(tmp_path / "photos").iterdir())
    examples = {"red": [(file, LEFT) for file in files]}
    vocal.Detector(examples=examples, checkpoint=owl_checkpoint).save(tmp_path / "bank.pt")
    detector = vocal.Detector(bank=tmp_path / "bank.pt", checkpoint=owl_checkpoint)
    assert "keeps no photos" in detector.estimate()["red"]["reason"]
    detector.add(examples=examples)
    learned, fitted = [], FewShotModel.fit

    def fit(model, given, *arguments):
        learned.append({Path(one.photo).name for one in given.classes[0].examples})
        return fitted(model, given, *arguments)

    monkeypatch.setattr(FewShotModel, "fit", fit)
    figures = detector.estimate()["red"]
    assert figures["objects"] == 6 and "reason" not in figures
    assert list(map(len, learned)) == [4, 4, 4] and not set.intersection(*learned)
