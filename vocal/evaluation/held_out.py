"""How good each class is, judged on the user's own answers by detectors that were fitted without them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torchvision.ops import box_iou

from vocal.bank.support_set import EncodedExample, pictures_in
from vocal.classes import Example
from vocal.detectors.predictor import Predictor
from vocal.detectors.questions import FLOOR, answers_in
from vocal.formats.answered import Answered, Boxes
from vocal.formats.detections import Detection
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo, identity_of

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


def trials(fit: Callable[[Given], Predictor], given: Given) -> dict[str, Trial]:
    """Cross-validation by photo, since the objects of one photo are too alike to test each other."""
    result, answers = {entry.name: Trial() for entry in given.classes}, answers_in(given)
    source = {identity_of(one.photo): one for one in pictures_in(given)}
    # Photos with the same classes go to different folds.
    photos = sorted(answers, key=lambda photo: sorted({name for name, _ in answers[photo].confirmed}))
    for fold in range(min(_FOLDS, len(photos)) if len(photos) > 1 else 0):
        held = photos[fold::_FOLDS]
        rest = _without(given, set(held))
        if not rest.classes:
            continue
        tested = held[:: 1 + len(photos) // _MOST_PHOTOS]
        opened = (Photo.of(source[photo].photo, source[photo].labelled_size) for photo in tested)
        for photo, (_, found) in zip(tested, fit(rest)(opened, FLOOR), strict=True):
            _judge(found, answers[photo], result)
    return result


def _without(given: Given, photos: set[object]) -> Given:
    def kept(examples: list[Example]) -> list[Example]:
        return [
            one for one in examples if isinstance(one, EncodedExample) or identity_of(one.photo) not in photos
        ]

    classes = [replace(c, examples=kept(c.examples), negatives=kept(c.negatives)) for c in given.classes]
    return Given([c for c in classes if c.in_words or c.examples or c.declared], kept(given.negatives))


def _judge(found: list[Detection], answered: Answered, result: dict[str, Trial]) -> None:
    """`found` is best first. A detection on which the answers are silent counts for nothing."""

    def near(boxes: Boxes) -> list[list[bool]]:
        ours, theirs = (
            torch.tensor(listed).view(-1, 4) for listed in ([d.box for d in found], [b for _, b in boxes])
        )
        return (box_iou(ours, theirs) >= _IOU).tolist()

    scores = [0.0] * len(answered.confirmed)
    for one, on_confirmed, on_denied in zip(
        found, near(answered.confirmed), near(answered.denied), strict=True
    ):
        own = [
            i
            for i, (name, _) in enumerate(answered.confirmed)
            if on_confirmed[i] and name == one.name and not scores[i]
        ]
        denied = any(
            on and name == one.name for on, (name, _) in zip(on_denied, answered.denied, strict=True)
        )
        if own:
            scores[own[0]] = one.score
        elif answered.complete or denied or any(on_confirmed):
            result[one.name].mistakes.append(one.score)
    for (name, _), score in zip(answered.confirmed, scores, strict=True):
        result[name].objects.append(score)
    for name, trial in result.items():
        trial.counterexamples += FEWEST_OBJECTS * answered.complete + sum(
            other != name for other, _ in answered.confirmed
        )
        trial.counterexamples += sum(other == name for other, _ in answered.denied)
