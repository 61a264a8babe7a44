"""Which boxes of different classes stay side by side, on planted boxes."""

import pytest
import torch

from vocal.bank.bank import Bank
from vocal.bank.name_rules import NameRules
from vocal.bank.overlaps import overlaps_in
from vocal.bank.support_set import EncodedExample
from vocal.classes import GivenClass
from vocal.detectors import selection
from vocal.detectors.conditions import with_rules_applied
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.model import Head, Instances
from vocal.formats.answered import Answered
from vocal.formats.detections import Detection

PERSON, VEST, HAT, HEAD = range(4)
BOXES = {PERSON: (0, 0, 50, 100), VEST: (0, 30, 50, 100), HAT: (10, 0, 40, 20), HEAD: (15, 5, 35, 20)}


def moved(kind, place):
    return tuple(float(side + 100 * place * (axis % 2 == 0)) for axis, side in enumerate(BOXES[kind]))


def counted(photos):
    """Each photo lists the kinds of box at each of its places."""
    classes = [GivenClass(str(kind)) for kind in BOXES]
    for key, places in enumerate(photos):
        for place, kinds in enumerate(places):
            for kind in kinds:
                box = moved(kind, place)
                classes[kind].examples.append(EncodedExample("", box, key=str(key), corners=box))
    return overlaps_in(classes)


def head_with(overlaps=(), rules=None, count=4):
    bank = Bank("", [""] * count, {}, [], 0, [], overlaps=list(overlaps), name_rules=rules or NameRules())
    settings = Settings()
    return Head(None, None, settings.nms_iou, settings.object_iou, None, settings.nesting).with_rules_of(bank)


def chosen(head, rows, columns=4):
    """From (class, box, score), the classes and the boxes' places."""
    labels, boxes, scores = map(torch.tensor, zip(*rows, strict=True))
    scores = torch.nn.functional.one_hot(labels, columns) * scores[:, None]
    instances = with_rules_applied(Instances(boxes, scores, labels.clamp(max=3)), head)
    found, classes, _ = selection.select(instances, head, 0.25, 99, False)
    return sorted(zip(classes.tolist(), (instances.boxes[found, 0] // 100).tolist(), strict=True))


def test_examples_show_which_classes_overlap_and_which_never_do():
    site = [[(PERSON, VEST, HAT), (PERSON, HEAD)] * 2] * 4
    assert counted(site) == [
        *((PERSON, kind, True) for kind in (VEST, HAT, HEAD)),
        *((a, b, False) for a, b in ((VEST, HAT), (VEST, HEAD), (HAT, HEAD))),
    ]


@pytest.mark.parametrize(
    "photos",
    [[[(PERSON,), (VEST,)] * 20], [[(PERSON,), (VEST,)]] * 5, [[(PERSON,)] * 9, [(VEST,)] * 9] * 5],
    ids=["one photo", "five boxes", "other photos"],
)
def test_partly_boxed_photos_do_not_make_classes_exclusive(photos):
    assert counted(photos) == []


@pytest.mark.parametrize("at_once", [500, 2])
def test_a_wearer_stays_beside_the_vest_and_no_bare_head_within_a_hat(monkeypatch, at_once):
    monkeypatch.setattr(selection, "_MOST_AT_ONCE", at_once)
    rows = [(kind, moved(kind, 0), score) for kind, score in zip(BOXES, (0.8, 0.9, 0.99, 0.98), strict=True)]
    rows += [(HEAD, moved(HEAD, 1), 0.5), (VEST, moved(PERSON, 2), 0.9), (PERSON, moved(PERSON, 2), 0.8)]
    unknown = [(PERSON, 0), (VEST, 0), (VEST, 2), (HAT, 0), (HEAD, 0), (HEAD, 1)]
    assert chosen(head_with(), rows) == unknown
    known = head_with([(PERSON, VEST, True), (HAT, HEAD, False)])
    assert set(chosen(known, rows)) == set(unknown) - {(HEAD, 0)} | {(PERSON, 2)}


def test_people_side_by_side_are_two():
    rows = [(PERSON, (0.0, 0, 60, 100), 0.9), (PERSON, (20.0, 0, 80, 100), 0.8)]
    assert len(chosen(head_with(), rows)) == 2


def test_a_confirmed_vest_leaves_its_wearer_open():
    said, found = Answered([("vest", BOXES[VEST])]), [Detection("person", 0.9, BOXES[PERSON])]
    assert said.open_among(found, lambda *_: 1.0) == found
    assert said.open_among(found) == []


def test_a_phrase_holds_for_whole_objects_and_beside_their_own_label():
    """Class 1 is "person with a hat" and 2 "person without one". The hat, 4, is auxiliary."""
    rules = NameRules(["hat"], conditions={1: (PERSON, [(4, True)]), 2: (PERSON, [(4, False)])})
    legs = PERSON, moved(VEST, 0), 0.6
    rows = [(PERSON, moved(PERSON, 0), 0.9), legs, (PERSON, moved(PERSON, 1), 0.9), (4, moved(HAT, 0), 0.5)]
    assert chosen(head_with(rules=rules), rows, 5) == [(PERSON, 0), (PERSON, 1), (1, 0), (2, 1)]
