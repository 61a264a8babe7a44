"""Which boxes to ask the user about."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torchvision.ops import box_iou

from vocal.classes import PhotoSource
from vocal.formats.detections import Detection
from vocal.formats.given import Given

FLOOR = 0.002  # of the scores that are worth a question
_SAME_CLASS_IOU, _OTHER_CLASS_IOU = 0.4, 0.6
_DOUBTFUL, _FEW_EXAMPLES = 0.3, 5
_SAME_PHOTO_PENALTY, _KEPT_A_PHOTO = 0.3, 8

Boxes = list[tuple[str, Sequence[float]]]


@dataclass
class Answered:
    """What the user has said about one photo, as class names with boxes."""

    shown: Boxes = field(default_factory=list)
    denied: Boxes = field(default_factory=list)
    complete: bool = False  # all else in it is background

    def open_among(self, found: Sequence[Detection]) -> list[Detection]:
        """The detections that these answers leave undecided."""
        if self.complete or not found or not (known := self.shown + self.denied):
            return [] if self.complete else list(found)
        overlaps = box_iou(torch.tensor([one.box for one in found]), torch.tensor([box for _, box in known]))
        same = torch.tensor([[one.name == name for name, _ in known] for one in found])
        taken = (overlaps[:, : len(self.shown)] > _OTHER_CLASS_IOU).any(1)
        decided = taken | ((overlaps > _SAME_CLASS_IOU) & same).any(1)
        return [one for one, done in zip(found, decided.tolist(), strict=True) if not done]


def identity_of(photo: PhotoSource) -> object:
    return Path(photo).absolute() if isinstance(photo, str | PathLike) else id(photo)


def answers_in(given: Given) -> defaultdict[object, Answered]:
    """By `identity_of` the photo."""
    photos: defaultdict[object, Answered] = defaultdict(Answered)
    for entry in given.classes:
        for example in entry.examples:
            if example.box:
                photos[identity_of(example.photo)].shown.append((entry.name, example.box))
        for negative in entry.negatives:
            if negative.box:
                photos[identity_of(negative.photo)].denied.append((entry.name, negative.box))
    for negative in given.negatives:
        if negative.box:
            photos[identity_of(negative.photo)].denied += [
                (entry.name, negative.box) for entry in given.classes
            ]
        else:
            photos[identity_of(negative.photo)].complete = True
    return photos


def best_questions(
    candidates: Iterable[tuple[Any, list[Detection]]],
    given: Given,
    count: int,
    templated: Container[int] = (),
) -> list[tuple[Any, Detection]]:
    """From each photo with its undecided detections, with all labels. The classes take turns.

    A box that the detector is sure of teaches nothing, so the best questions are those that it doubts. A
    class with few examples is the exception: its scores mean little, and it needs a yes. Not so the
    `templated` classes, given by place: a template's best matches only repeat it.
    """
    aims = {
        c.name: _DOUBTFUL if len(c.examples) >= _FEW_EXAMPLES or place in templated else 1.0
        for place, c in enumerate(given.classes)
    }
    asked = Counter({c.name: len(c.examples) + len(c.negatives) for c in given.classes})
    pools: defaultdict[str, list[tuple[float, int, Any, Detection]]] = defaultdict(list)
    for index, (photo, found) in enumerate(candidates):
        repeats: Counter[str] = Counter()
        for distance, one in sorted(
            ((_distance(d.score, aims[d.name]), d) for d in found), key=lambda p: p[0]
        ):
            if repeats[one.name] < _KEPT_A_PHOTO:
                pools[one.name].append(
                    (distance + _SAME_PHOTO_PENALTY * repeats[one.name], index, photo, one)
                )
                repeats[one.name] += 1
    for pool in pools.values():
        pool.sort(key=lambda entry: entry[:2], reverse=True)
    chosen: list[tuple[Any, Detection]] = []
    taken: defaultdict[int, Answered] = defaultdict(Answered)
    turns: Counter[str] = Counter()
    while len(chosen) < count and (waiting := [name for name, pool in pools.items() if pool]):
        name = min(waiting, key=lambda name: (turns[name], asked[name]))
        _, index, photo, one = pools[name].pop()
        if taken[index].open_among([one]):  # one question an object at a time
            taken[index].shown.append((name, one.box))
            turns[name] += 1
            chosen.append((photo, one))
    return chosen


def _distance(score: float, aim: float) -> float:
    def logit(chance: float) -> float:
        return math.log((chance + 1e-7) / (1 - chance + 1e-7))

    return abs(logit(score) - logit(aim))
