"""Choosing questions, and judging a detector on held-out answers."""

import pytest

import vocal
from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teaching import folder_of_pairs
from vocal.classes import Example, GivenClass
from vocal.detectors.finder import Finder
from vocal.detectors.questions import Answered, best_questions
from vocal.evaluation import held_out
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
    assert Answered(shown=[("cat", found[0].box)]).open_among(found) == []


def test_only_detections_that_the_answers_contradict_count_as_mistakes():
    said = Answered(
        [("cat", at(i, "", 0).box) for i in range(5)], [("cat", at(i, "", 0).box) for i in range(5, 10)]
    )
    found = [at(0, "cat", 0.9), at(1, "cat", 0.8), at(5, "cat", 0.7), at(20, "cat", 0.6), at(2, "cat", 0.1)]
    for said.complete, precision in ((False, 200 / 3), (True, 50)):
        held_out._judge(found, said, result := {"cat": held_out.Trial()})
        assert result["cat"].at(0.25) == {"objects": 5, "recall": 40, "precision": pytest.approx(precision)}


def test_no_photo_is_judged_by_a_detector_that_learned_from_it(tmp_path, owl_checkpoint, monkeypatch):
    files = sorted(folder_of_pairs(tmp_path / "photos").iterdir())
    examples, negatives = (
        {"red": [(file, LEFT) for file in files]},
        {"red": [(file, RIGHT) for file in files]},
    )
    detector = vocal.Detector(examples=examples, negatives=negatives, checkpoint=owl_checkpoint)
    learned, judged, fitted, look = [], [], Finder.fitted, held_out.remembered_look

    def fit(engine, base, given):
        learned.append({one.photo for one in given.classes[0].examples + given.classes[0].negatives})
        return fitted(engine, base, given)

    def judge(engine, picture, hints):
        judged.append((picture.photo, picture.photo in learned[-1]))
        return look(engine, picture, hints)

    monkeypatch.setattr(Finder, "fitted", fit)
    monkeypatch.setattr(held_out, "remembered_look", judge)
    assert detector.estimate()["red"]["objects"] == 6
    assert sorted(judged) == [(file, False) for file in files]


def test_a_photo_counted_again_replaces_its_earlier_count():
    (tally := Tally()).put("a", [(1, 0.9), (1, 0.25), (2, 0.5)])
    tally.put("b", [(1, 0.251)])
    tally.put("a", [(1, 0.25), (1, 1.0)])
    assert [tally.above(1)[step] for step in (0, 24, 25, 26, 99)] == [3, 3, 2, 1, 1]
    assert not any(tally.above(2))
