"""What a run will do: which photos it holds out, for how many steps it trains, and how long that takes."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vocal.detectors.trained.backbones import DINO, MOBILE
from vocal.formats.datasets.near_identical import groups_of
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime
from vocal.training.fit import steps_for
from vocal.training.sources import Labels, Source
from vocal.training.teacher import MOST_CHECKED
from vocal.training.validation import FEWEST_OBJECTS, FEWEST_PHOTOS

ARCHITECTURES = {"large": DINO, "small": DINO, "nano": MOBILE}
MOST_PHOTOS, MOST_HELD_OUT = 20_000, 200
FINAL_SHARE = 0.2  # of the steps, in which held-out photos are learnt too
_HELD_OUT, _PLENTY_OF_PHOTOS, _FEWEST_KEPT = 0.2, 200, 5
# Work, in seconds of a machine that multiplies matrices at 100 GFLOP/s.
_STEP_WORK, _TEACHER_WORK, _GPU_STEP_SECONDS, _GPU_PHOTO_SECONDS = {DINO: 11.0, MOBILE: 2.0}, 4.0, 0.08, 0.2


@dataclass(frozen=True)
class Plan:
    size: str
    training: list[Source]  # with what the user said of them
    unlabelled: list[Source]
    held_out: list[Source]
    learns_held_out: bool  # at the end, since they are few and from the training photos
    steps: int

    @property
    def architecture(self) -> str:
        return ARCHITECTURES[self.size]

    @property
    def key(self) -> str:
        """Differs between runs that may go on side by side."""
        photos = self.training + self.unlabelled
        return digest(self.size, self.steps, [(one.path.absolute(), one.answers.confirmed) for one in photos])

    def seconds(self, runtime: Runtime, fits_bank: bool) -> float:
        """Roughly, for photos that need no tiles."""
        labelled = min(MOST_CHECKED, len(self.training))
        photos = (
            labelled * (1 + fits_bank) + sum(one.count for one in self.unlabelled) + 2 * len(self.held_out)
        )
        if runtime.device.type != "cpu":
            return self.steps * _GPU_STEP_SECONDS + photos * _GPU_PHOTO_SECONDS
        return (
            (self.steps * _STEP_WORK[self.architecture] + photos * _TEACHER_WORK) * 100 / _gigaflops(runtime)
        )


def checked_size(size: str) -> str:
    if (known := str(size).strip().lower()) not in ARCHITECTURES:
        raise VocalError(f"the size cannot be {size!r}; it accepts {', '.join(ARCHITECTURES)}")
    return known


def plan_for(size: str, labels: Labels, unlabelled: list[Source], holds_out: bool, steps: int | None) -> Plan:
    """Without a dataset's own validation photos, and if it `holds_out`, some training photos serve."""
    answered = {one.path.resolve() for one in labels.training + labels.validation}
    unlabelled = [one for one in unlabelled if one.path.resolve() not in answered]
    more = sum(one.count for one in unlabelled)
    if (count := len(labels.training) + more) > MOST_PHOTOS:
        raise VocalError(f"there are {count:,} photos and frames to train on; the limit is {MOST_PHOTOS:,}")
    held = random.Random(0).sample(labels.validation, min(MOST_HELD_OUT, len(labels.validation)))
    held = held or (_held_out(labels.training) if holds_out else [])
    taken = {one.path for one in held}
    training = [one for one in labels.training if one.path not in taken]
    objects = sum(len(one.answers.confirmed) for one in labels.training)
    steps = steps or steps_for(ARCHITECTURES[size], objects, len(labels.training), more)
    few = len(training) < len(labels.training) < _PLENTY_OF_PHOTOS
    return Plan(size, training, unlabelled, held, few, steps)


def _held_out(photos: Sequence[Source]) -> list[Source]:
    """None if they would be too few to tell, or would take too many of a class's boxes.

    Near-identical photos stay on one side.
    """
    candidates = [one for one in photos if one.answers.complete] or [
        one for one in photos if one.answers.confirmed
    ]
    left = Counter(name for one in photos for name, _ in one.answers.confirmed)
    least, held = {name: max(_FEWEST_KEPT, count // 2) for name, count in left.items()}, list[Source]()
    most = min(MOST_HELD_OUT, round(_HELD_OUT * len(photos)))
    at = {one.path: one for one in candidates}
    alike = groups_of([one.path for one in photos], most) if most >= FEWEST_PHOTOS else []
    groups = [[at[path] for path in group] for group in alike if at.keys() >= set(group)]
    for group in random.Random(0).sample(groups, len(groups)):
        own = Counter(name for photo in group for name, _ in photo.answers.confirmed)
        fits = len(held) + len(group) / 2 <= most
        if fits and all(left[name] - count >= least[name] for name, count in own.items()):
            held += group
            left -= own
    enough = len(held) >= FEWEST_PHOTOS and sum(len(one.answers.confirmed) for one in held) >= FEWEST_OBJECTS
    return held if enough else []


def _gigaflops(runtime: Runtime) -> float:
    rows, times = torch.ones(1000, 1000, dtype=runtime.dtype), []
    for _ in range(4):
        started = time.perf_counter()
        rows @ rows
        times.append(time.perf_counter() - started)
    return 2 / min(times)
