"""A threshold without held-out photos, for a network whose scores self-training has raised."""

from collections.abc import Sequence

from vocal.detector import Detector
from vocal.support.draws import evenly
from vocal.training.labels import Labelled
from vocal.training.teacher import Teacher
from vocal.training.validation import nearer_usual

_TRIED_PHOTOS = 10


def calibrated(detector: Detector, teacher: Teacher, photos: Sequence[Labelled]) -> float:
    """At which it finds no more objects in these photos than the bank does at its own."""
    scores, count = [], 0
    for picture in (photo.picture() for photo in evenly(photos, _TRIED_PHOTOS)):
        scores += [one.score for one in detector.detect(picture)]
        count += len(teacher.search.kept(teacher.found_in(picture)))
    return raised(detector.threshold, scores, count)


def raised(usual: float, scores: Sequence[float], count: int) -> float:
    """Towards the best of `scores` after the first `count`. They are all above the `usual` threshold."""
    return nearer_usual(max(sorted(scores, reverse=True)[count:], default=usual), usual, count)
