"""Trying a trained detector beside its bank on photos that neither has seen."""

import random
from dataclasses import replace
from typing import NamedTuple

from vocal.detector import Detector
from vocal.detectors.trained.average import FLOOR, MOST_BOXES
from vocal.detectors.trained.file import TrainedDetector
from vocal.support.progress import progress
from vocal.training import report
from vocal.training.labels import Labelled
from vocal.training.members import USUAL_THRESHOLDS
from vocal.training.plan import MOST_HELD_OUT
from vocal.training.teacher import Teacher
from vocal.training.validation import Accuracy, Validation, as_found, averages

_AGREEMENT_SHARE = 0.08  # of the unlabelled photos, held out if no labelled ones are


class Validated(NamedTuple):
    trained: TrainedDetector  # with the settings that suit those photos
    lines: list[str]
    accuracy: tuple[Accuracy, Accuracy] | None = None  # its own and the bank's


def split_for_agreement(photos: list[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """Neighbouring frames are alike, so the held-out ones come in a run."""
    count = min(MOST_HELD_OUT, round(_AGREEMENT_SHARE * len(photos)))
    start = random.Random(0).randrange(len(photos) - count + 1)
    return photos[:start] + photos[start + count :], photos[start : start + count]


def validated(
    trained: TrainedDetector,
    size: str,
    network: Detector,
    teacher: Teacher,
    validation: Validation,
    agreement: bool,
) -> Validated:
    """`network` is `trained` without its bank. With `agreement`, the photos' labels are the teacher's."""
    if not validation.objects or not (agreement or validation.is_enough):
        return Validated(trained, [report.TOO_FEW])
    own, banks = [], []
    for photo in progress(validation.photos, "Scoring"):
        own.append(as_found(network.detect(picture := photo.picture(), FLOOR)[:MOST_BOXES], trained.names))
        banks.append(as_found(teacher.found_in(picture, FLOOR)[:MOST_BOXES], trained.names))
    found = averages(banks, own, trained) if trained.bank else own
    partly = validation.seems_partly_boxed(found) and validation.seems_partly_boxed(banks)
    # The bank agrees with itself, so agreement cannot choose for an average that holds it.
    if validation.is_enough and not partly and not (agreement and trained.bank):
        if trained.bank:
            trained = validation.with_best_shares(trained, banks, own)
            found = averages(banks, own, trained)
        trained = replace(trained, threshold=validation.best_threshold(found, USUAL_THRESHOLDS[size]))
    figures = validation.accuracy(found, trained.threshold or 0)
    counts = f"{len(validation.photos)} held-out photos with {validation.objects:,} boxes"
    if agreement:
        agreed = f"AP50 {figures.ap50:.1f}, F1 {figures.f1:.1f}"
        lines = [
            "There are too few labelled photos to tell its accuracy.",
            f"Agreement with the teacher, which is not accuracy, on {counts}: {agreed}",
        ]
        return Validated(trained, lines)
    both = figures, validation.accuracy(banks, teacher.search.least_score)
    last = (
        "Those photos seem to be boxed only in part, so both figures are too low."
        if partly
        else "Its settings were chosen there, so its figures are a little high."
    )
    return Validated(trained, [f"On {counts}:", *report.comparison(size, *both), last], both)
