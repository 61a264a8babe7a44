"""How good each class is, judged on the user's own answers by detectors that were fitted without them."""

from dataclasses import dataclass, field, replace

import torch
from torchvision.ops import box_iou

from vocal.bank.bank import Bank
from vocal.classes import Example
from vocal.detectors.finder import Finder, remembered_look
from vocal.detectors.protocol import Engine
from vocal.detectors.questions import FLOOR, Answered, Boxes, answers_in, identity_of
from vocal.formats.detections import Detection
from vocal.formats.given import Given

FEWEST_OBJECTS, _FOLDS, _MOST_PHOTOS, _IOU = 5, 3, 300, 0.5


@dataclass
class Trial:
    """One class's scores in photos that its detector never saw."""

    objects: list[float] = field(default_factory=list)  # for each example; 0 if it was not found
    mistakes: list[float] = field(default_factory=list)  # of detections that the answers contradict
    counterexamples: int = 0  # answers that could have shown a mistake

    def at(self, threshold: float) -> dict[str, float | None]:
        """In percent. None where there are too few answers to tell."""
        hits, wrong = (sum(score > threshold for score in scores) for scores in (self.objects, self.mistakes))
        enough = len(self.objects) >= FEWEST_OBJECTS
        judged = enough and self.counterexamples >= FEWEST_OBJECTS and hits + wrong
        return {
            "objects": len(self.objects),
            "recall": 100 * hits / len(self.objects) if enough else None,
            "precision": 100 * hits / (hits + wrong) if judged else None,
        }


def trials(engine: Engine, base: Bank | None, given: Given) -> dict[str, Trial]:
    """Cross-validation by photo, since the objects of one photo are too alike to test each other."""
    result, answers = {entry.name: Trial() for entry in given.classes}, answers_in(given)
    pictures = given.negatives + [one for entry in given.classes for one in entry.negatives + entry.examples]
    source = {identity_of(one.photo): one for one in pictures}
    # Photos with the same classes go to different folds.
    photos = sorted(answers, key=lambda photo: sorted({name for name, _ in answers[photo].shown}))
    for fold in range(min(_FOLDS, len(photos)) if len(photos) > 1 else 0):
        held = photos[fold::_FOLDS]
        rest = _without(given, set(held))
        if not rest.classes:
            continue
        finder = Finder.fitted(engine, base, rest)
        for photo in held[:: 1 + len(photos) // _MOST_PHOTOS]:
            sight = remembered_look(engine, source[photo], finder.hints)
            _judge(finder.found(sight, FLOOR), answers[photo], result)
    return result


def _without(given: Given, photos: set[object]) -> Given:
    def kept(examples: list[Example]) -> list[Example]:
        return [one for one in examples if identity_of(one.photo) not in photos]

    classes = [replace(c, examples=kept(c.examples), negatives=kept(c.negatives)) for c in given.classes]
    return Given([c for c in classes if c.in_words or c.examples or c.declared], kept(given.negatives))


def _judge(found: list[Detection], said: Answered, result: dict[str, Trial]) -> None:
    """`found` is best first. A detection on which the answers are silent counts for nothing."""

    def near(boxes: Boxes) -> list[list[bool]]:
        ours, theirs = (
            torch.tensor(listed).view(-1, 4) for listed in ([d.box for d in found], [b for _, b in boxes])
        )
        return (box_iou(ours, theirs) >= _IOU).tolist()

    scores = [0.0] * len(said.shown)
    for one, on_shown, on_denied in zip(found, near(said.shown), near(said.denied), strict=True):
        own = [
            i for i, (name, _) in enumerate(said.shown) if on_shown[i] and name == one.name and not scores[i]
        ]
        denied = any(on and name == one.name for on, (name, _) in zip(on_denied, said.denied, strict=True))
        if own:
            scores[own[0]] = one.score
        elif said.complete or denied or any(on_shown):
            result[one.name].mistakes.append(one.score)
    for (name, _), score in zip(said.shown, scores, strict=True):
        result[name].objects.append(score)
    for name, trial in result.items():
        trial.counterexamples += FEWEST_OBJECTS * said.complete + sum(
            other != name for other, _ in said.shown
        )
        trial.counterexamples += sum(other == name for other, _ in said.denied)
