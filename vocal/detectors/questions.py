"""Which boxes to ask the user about."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from vocal.bank.support_set import EncodedExample
from vocal.classes import Example
from vocal.formats.answered import Answered
from vocal.formats.detections import Detection
from vocal.formats.given import Given
from vocal.formats.lazy_photo import identity_of

FLOOR = 0.002  # of the scores that are worth a question
_DOUBTFUL, _FEW_EXAMPLES = 0.3, 5
_SAME_PHOTO_PENALTY, _KEPT_A_PHOTO = 0.3, 8


def answers_in(given: Given) -> defaultdict[object, Answered]:
    """By `identity_of` the photo. A loaded bank's own examples have no photo any more."""
    photos: defaultdict[object, Answered] = defaultdict(Answered)

    def located(pictures: list[Example]) -> list[tuple[Answered, Sequence[float] | None]]:
        return [(photos[identity_of(p.photo)], p.box) for p in pictures if not isinstance(p, EncodedExample)]

    for entry in given.classes:
        for answered, box in located([one for one in entry.examples if one.box]):
            answered.confirmed += [(entry.name, box)] if box else []
        for answered, box in located(entry.negatives):
            answered.closed |= set() if box else {entry.name}
            answered.denied += [(entry.name, box)] if box else []
    for answered, box in located(given.negatives):
        answered.denied += [(entry.name, box) for entry in given.classes if box]
        answered.complete |= not box
    return photos


def best_questions(
    candidates: Iterable[tuple[Any, list[Detection]]],
    given: Given,
    count: int,
) -> list[tuple[Any, Detection]]:
    """From each photo with its undecided detections, with all labels. The classes take turns.

    A box that the detector is sure of teaches nothing, so the best questions are those that it doubts. A
    class with few examples is the exception: its scores mean little, and it needs a yes.
    """
    aims = {c.name: _DOUBTFUL if len(c.examples) >= _FEW_EXAMPLES else 1.0 for c in given.classes}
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
        if taken[index].worth_asking([one]):  # one question an object at a time
            taken[index].confirmed.append((name, one.box))
            turns[name] += 1
            chosen.append((photo, one))
    return chosen


def _distance(score: float, aim: float) -> float:
    def logit(chance: float) -> float:
        return math.log((chance + 1e-7) / (1 - chance + 1e-7))

    return abs(logit(score) - logit(aim))
