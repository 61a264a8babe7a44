"""How good each class is, judged on the user's own answers by detectors that were fitted without them."""

import math
from bisect import bisect_right, insort
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torchvision.ops import box_iou

from vocal.bank.support_set import EncodedExample, pictures_in
from vocal.classes import Example, PhotoSource
from vocal.detectors.questions import FLOOR, answers_in
from vocal.evaluation.matching import HIT, Error, kinds_of
from vocal.formats.answered import (
    PART_SHARE,
    Answered,
    Boxes,
    SameObject,
    as_rivals,
    corners,
    same_object_ious,
    share_within,
)
from vocal.formats.datasets.near_identical import dealt, groups_of
from vocal.formats.detections import Detection
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo, identity_of
from vocal.formats.photos import open_photo, pages_of

FEWEST_OBJECTS, _FOLDS, _MOST_PHOTOS, _IOU = 5, 3, 300, 0.5
_FEWEST_PHOTOS, _MOST_UNJUDGED = 5, 0.05  # for a precision
# Its 95% interval must lie within the margin. Other photos vary as much, and both add up to 15 points.
_MARGIN, _Z = 0.15 / math.sqrt(2), 1.96

DetectMany = Callable[[Iterable[PhotoSource], float], Iterable[list[Detection]]]  # as `Detector`'s


@dataclass
class Judged:
    """The scores of one class's detections in one photo, lowest first."""

    complete: bool  # for this class, so that none is unjudged
    hits: list[float] = field(default_factory=list)
    mistakes: list[float] = field(default_factory=list)
    unjudged: list[float] = field(default_factory=list)  # the answers are silent on them

    def counts(self, threshold: float) -> tuple[int, int, int]:
        """Of the hits, the unjudged ones, and all."""
        hits, mistakes, unjudged = (
            len(scores) - bisect_right(scores, threshold)
            for scores in (self.hits, self.mistakes, self.unjudged)
        )
        return hits, unjudged, hits + mistakes + unjudged


@dataclass
class Trial:
    """One class's scores in photos that its detector never saw."""

    objects: list[float] = field(default_factory=list)  # for each example; 0 if it was not found
    photos: list[Judged] = field(default_factory=list)
    mistakes: dict[str, list[float]] = field(default_factory=dict)  # by `Error`, lowest first
    # For each example, the best loose box on it, and the best box of another class.
    near_misses: list[tuple[float, float]] = field(default_factory=list)

    def at(self, threshold: float) -> dict[str, Any]:
        """In percent. None, and no `errors`, where there are too few answers to tell."""
        enough, found = len(self.objects) >= FEWEST_OBJECTS, sum(score > threshold for score in self.objects)
        interval, certain = self._precision(threshold) if enough else (None, False)
        return {
            "objects": len(self.objects),
            "recall": 100 * found / len(self.objects) if enough else None,
            "precision": interval["likeliest"] if interval and certain else None,
        } | ({"errors": self._errors(threshold), "precision_interval": interval} if enough else {})

    def _errors(self, threshold: float) -> dict[str, int]:
        """Counts by `Error`, without the boxes that nobody has judged."""
        counts = dict.fromkeys(map(str, Error), 0)
        counts |= {
            kind: len(scores) - bisect_right(scores, threshold) for kind, scores in self.mistakes.items()
        }
        for score, (loose, confused) in zip(self.objects, self.near_misses, strict=True):
            counts[Error.MISSED] += max(score, loose, confused) <= threshold
            counts[Error.CONFUSED] += score <= threshold < confused
        return counts

    def _precision(self, threshold: float) -> tuple[dict[str, float] | None, bool]:
        """Most mistakes are among the unjudged boxes. Unless those are few, only complete photos count."""
        counts = [photo.counts(threshold) for photo in self.photos]
        if sum(unjudged for _, unjudged, _ in counts) > _MOST_UNJUDGED * sum(boxes for *_, boxes in counts):
            counts = [one for one, photo in zip(counts, self.photos, strict=True) if photo.complete]
        photos = [(hits, boxes) for hits, _, boxes in counts if boxes]
        return _share_of(photos) if photos else (None, False)


def _share_of(photos: list[tuple[int, int]]) -> tuple[dict[str, float], bool]:
    """Its 95% interval in percent, from each photo's hits and boxes, and whether that is narrow enough.

    The interval is Wilson's. One photo's boxes tend to be right or wrong together, so they count as fewer the
    more the photos differ (Kish's effective sample size, from the jackknife's variance, which a single
    crowded photo does not fool). Where the photos are too few to tell that, each counts as one box.
    """
    total, size = sum(boxes for _, boxes in photos), float(len(photos))
    share = sum(hits for hits, _ in photos) / total
    if enough := len(photos) >= _FEWEST_PHOTOS:
        variance = sum(((hits - share * boxes) / (total - boxes)) ** 2 for hits, boxes in photos)
        variance *= (len(photos) - 1) / len(photos)
        size = min(total, share * (1 - share) / variance) if variance else total
    pull = _Z**2 / size
    reach = math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = ((share + pull / 2 + side) / (1 + pull) for side in (-reach, reach))
    interval = {"low": 100 * low, "likeliest": 100 * share, "high": 100 * high}
    return interval, enough and max(share - low, high - share) <= _MARGIN


def trials(
    fit: Callable[[Given], DetectMany], given: Given, same_object: SameObject, learned: Collection[str]
) -> dict[str, Trial]:
    """Cross-validation by photo, since the objects of one photo are too alike to test each other.

    So are near-identical photos, which share a fold.

    `learned` are the file names of photos that no fit can leave out. They are not tested.
    """
    result, answers = {entry.name: Trial() for entry in given.classes}, answers_in(given)
    source = {identity_of(one.photo): one for one in pictures_in(given)}
    stored = any(isinstance(one, EncodedExample) for one in pictures_in(given))
    photos = [photo for photo in answers if getattr(photo, "name", None) not in learned]
    files = [photo for photo in photos if isinstance(photo, Path)]
    groups: list[list[Any]] = groups_of(files, len(photos) // _FOLDS, warns=False)
    groups += [[photo] for photo in photos if not isinstance(photo, Path)]
    # Photos with the same classes go to different folds.
    groups.sort(key=lambda group: sorted({name for one in group for name, _ in answers[one].confirmed}))
    for held in dealt(groups, _FOLDS) if len(groups) > 1 else ():
        # A loaded bank knows its photos by their pixels alone.
        keys = [Photo.of(source[photo].photo, source[photo].labelled_size).key for photo in held if stored]
        rest = _without(given, {*held, *keys})
        if not rest.classes:
            continue
        tested = held[:: 1 + len(photos) // _MOST_PHOTOS]
        pictures = (_as_answered(source[photo]) for photo in tested)
        for photo, found in zip(tested, fit(rest)(pictures, FLOOR), strict=True):
            _judge(found, answers[photo], result, same_object)
    return result


def _as_answered(picture: Example) -> PhotoSource:
    """The pixels that its boxes refer to. Given as a path, a photo need not be decoded again."""
    if not isinstance(picture.photo, str | PathLike):
        return picture.photo
    if picture.labelled_size:
        return open_photo(picture.photo, picture.labelled_size)
    return pages_of(Path(picture.photo))[0]


def _without(given: Given, photos: set[object]) -> Given:
    def kept(examples: list[Example]) -> list[Example]:
        return [
            one
            for one in examples
            if (one.key if isinstance(one, EncodedExample) else identity_of(one.photo)) not in photos
        ]

    classes = [replace(c, examples=kept(c.examples), negatives=kept(c.negatives)) for c in given.classes]
    return Given([c for c in classes if c.in_words or c.examples or c.declared], kept(given.negatives))


def _judge(
    found: list[Detection], answered: Answered, result: dict[str, Trial], same_object: SameObject = as_rivals
) -> None:
    """`found` is best first."""
    ours, confirmed = corners([one.box for one in found]), corners([box for _, box in answered.confirmed])

    def same_class(boxes: Boxes) -> torch.Tensor:
        same = [[one.name == name for name, _ in boxes] for one in found]
        return torch.tensor(same, dtype=torch.bool).view(len(found), len(boxes))

    overlaps, own = box_iou(ours, confirmed), same_class(answered.confirmed)
    denied = (box_iou(ours, corners([box for _, box in answered.denied])) >= _IOU) & same_class(
        answered.denied
    )
    parts = own & (share_within(ours, confirmed) > PART_SHARE)
    rivals = (overlaps >= _IOU) & (same_object_ious(found, answered.confirmed, same_object) < 1)
    contradicted = (denied.any(1) | rivals.any(1) | parts.any(1)).tolist()
    judged = {name: Judged(answered.complete or name in answered.closed) for name in result}
    kinds, nearest = [Error.BACKGROUND.value] * len(found), [0] * len(found)
    if found and answered.confirmed:
        kinds, nearest, _ = (part.tolist() for part in kinds_of(overlaps, own.numpy()))
    best: dict[tuple[int, str], float] = {}
    for one, kind, place, wrong in zip(found, kinds, nearest, contradicted, strict=True):
        photo = judged[one.name]
        if kind == HIT:
            insort(photo.hits, one.score)
        elif wrong or photo.complete:
            insort(photo.mistakes, one.score)
            insort(result[one.name].mistakes.setdefault(kind, []), one.score)
        else:
            insort(photo.unjudged, one.score)
            continue
        best.setdefault((place, kind), one.score)
    for place, (name, _) in enumerate(answered.confirmed):
        score, loose, confused = (best.get((place, kind), 0.0) for kind in (HIT, Error.LOOSE, Error.CONFUSED))
        result[name].objects.append(score)
        result[name].near_misses.append((loose, confused))
    for name in {one.name for one in found}:
        result[name].photos.append(judged[name])
