"""One run of `vocal train` or `vocal distill`: label, train, choose the settings, and report."""

import math
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from vocal.detector import Detector
from vocal.detectors import trained as network_code
from vocal.detectors.trained.file import TrainedDetector
from vocal.detectors.trained.network import HEADS, Network
from vocal.detectors.trained.rounding import packed_weights
from vocal.jobs.resume_file import ResumeFile, resume_file
from vocal.jobs.search import Search
from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.outputs import locked
from vocal.support.resume import checkpoint_path
from vocal.support.runtime import Runtime, device_named
from vocal.training import report
from vocal.training.calibration import calibrated
from vocal.training.crops import Crops
from vocal.training.fit import fine_tune
from vocal.training.held_out import split_for_agreement, validated
from vocal.training.labels import Labelled, objects_by_class
from vocal.training.members import FEW_OBJECTS, USUAL_THRESHOLDS, Workbench, for_large, overlaps_of, with_bank
from vocal.training.mirroring import may_mirror
from vocal.training.plan import FINAL_SHARE, Plan
from vocal.training.prototypes import start_prototypes
from vocal.training.scale import side_for
from vocal.training.self_training import FIRST_SHARE, with_agreed
from vocal.training.sources import Source
from vocal.training.teacher import Teacher
from vocal.training.validation import Accuracy, Validation

_LABELLING_SHARE, _AGREEING_SHARE, _TRAINING_SHARE = 0.45, 0.75, 0.9  # of `minutes`, by which each must end

FitBank = Callable[[Sequence[Source]], Detector]


@dataclass(frozen=True)
class Result:
    detector: Detector
    shown: list[Labelled]  # photos that it did not train on, if there are any
    accuracy: tuple[Accuracy, Accuracy] | None = None  # its own and the bank's, on held-out labelled photos


class Run:
    """The same inputs find the same checkpoints, so an interrupted run goes on."""

    def __init__(self, plan: Plan, bench: Workbench, minutes: float | None) -> None:
        if minutes is not None and not minutes > 0:
            raise VocalError(f"the minutes cannot be {minutes}; it accepts a number above 0")
        self._plan, self._bench, self._started = plan, bench, time.monotonic()
        self._seconds = math.inf if minutes is None else 60 * minutes
        self._runtime = Runtime(device=device_named(bench.options["device"]))
        self._checkpoints: list[Path] = []
        self._steps_left = plan.steps

    def __call__(self, fit_bank: FitBank, is_fitted: bool, keep: Callable[[Result], None]) -> Result:
        """`keep` stores the result, and only then are the checkpoints deleted."""
        plan = self._plan
        minutes = min(self._seconds, plan.seconds(self._runtime, not is_fitted)) / 60
        print(
            f"This takes about {math.ceil(minutes)} min on {self._runtime.device}.",
            file=sys.stderr,
            flush=True,
        )
        folder = cache_folder() / "training" / plan.key[:16]
        with locked(folder / "lock", folder, "train"), resume_file(folder) as done:
            keep(result := self._trained(fit_bank, done))
            for path in self._checkpoints:
                path.unlink(missing_ok=True)
        return result

    def _trained(self, fit_bank: FitBank, done: ResumeFile) -> Result:
        plan, teacher = self._plan, self._teacher(fit_bank(self._plan.training), done)
        searched = teacher.searched(plan.training, self._by(_LABELLING_SHARE))
        unlabelled = teacher.labelled(teacher.searched(plan.unlabelled, self._by(_LABELLING_SHARE)))
        validation = Validation([teacher.unchecked(one) for one in plan.held_out])
        if agreement := not validation.is_enough and bool(unlabelled):
            unlabelled, held = split_for_agreement(unlabelled)
            validation = Validation(held)
        photos = teacher.labelled(searched) + unlabelled
        _check_objects(photos, teacher.names, teacher.unboxed)

        torch.manual_seed(0)
        network = Network(plan.architecture, len(teacher.names), pretrained=True).to(self._runtime.device)
        side, mirrors = side_for(photos, network.backbone.crop), may_mirror(photos, teacher.search.detector)
        start_prototypes(network, self._crops(network, photos, side, mirrors), self._runtime)
        final = round(FINAL_SHARE * plan.steps) * plan.learns_held_out
        if first := round(FIRST_SHARE * (plan.steps - final)) * teacher.misses_objects(searched):
            young = self._tuned(network, photos, side, mirrors, teacher, first)
            alone = self._bench.detector(replace(young, bank=None))
            searched = with_agreed(searched, teacher, alone, self._by(_AGREEING_SHARE))
            photos = teacher.labelled(searched) + unlabelled
        trained = self._tuned(network, photos, side, mirrors, teacher, plan.steps - first - final)
        if first:
            trained = replace(trained, threshold=calibrated(self._bench.detector(trained), teacher, photos))
        alone = self._bench.detector(replace(trained, bank=None))
        trained, lines, accuracy = validated(trained, plan.size, alone, teacher, validation, agreement)
        if final:
            teacher = self._teacher(fit_bank(plan.training + plan.held_out), done)
            searched += teacher.searched(plan.held_out, self._by(_TRAINING_SHARE))
            photos = teacher.labelled(searched) + unlabelled
            chosen = {key: getattr(trained, key) for key in ("threshold", "score_shares", "box_share")}
            trained = replace(self._tuned(network, photos, side, mirrors, teacher, final), **chosen)
            lines.append("It then learnt from those photos too.")

        detector = self._bench.detector(trained)
        own, banks = (report.milliseconds(one, photos[0]) for one in (detector, teacher.search.detector))
        lines.append(
            f"A photo of 640 x 480 takes {own:,.0f} ms on {self._runtime.device}, "
            f"and {banks:,.0f} ms with the bank. The threshold is {trained.threshold}."
        )
        shown = list(validation.photos) or photos
        return Result(self._bench.detector(replace(trained, summary="\n".join(lines))), shown, accuracy)

    def _by(self, share: float) -> float:
        return self._started + share * self._seconds

    def _teacher(self, bank: Detector, done: ResumeFile) -> Teacher:
        boxed = {name for one in self._plan.training for name, _ in one.answers.confirmed}
        return Teacher(Search(bank), done, self._bench.scratch, set(bank.names) - boxed)

    @staticmethod
    def _crops(network: Network, photos: list[Labelled], side: int, mirrors: bool) -> Crops:
        return Crops(photos, len(network.prototypes), side, network.backbone.crop, mirrors)

    def _tuned(
        self,
        network: Network,
        photos: list[Labelled],
        side: int,
        mirrors: bool,
        teacher: Teacher,
        steps: int,
    ) -> TrainedDetector:
        """After `steps` more, which get their share of the time that is left."""
        plan, bank, overlaps = self._plan, teacher.search.detector, overlaps_of(teacher.search.detector)
        inputs = [photo.key for photo in photos], overlaps, side, mirrors, steps, len(self._checkpoints)
        self._checkpoints.append(path := checkpoint_path(plan.size, HEADS, network_code, *inputs))
        now, crops = time.monotonic(), self._crops(network, photos, side, mirrors)
        deadline = now + (self._by(_TRAINING_SHARE) - now) * steps / self._steps_left
        self._steps_left -= steps
        if (
            taken := fine_tune(
                network, plan.architecture, crops, overlaps, steps, self._runtime, path, deadline
            )
        ) < steps:
            warn(f"the time sufficed for {taken:,} of {steps:,} steps")
        usual, threshold = (
            sorted(photo.size for photo in photos)[len(photos) // 2],
            USUAL_THRESHOLDS[plan.size],
        )
        alone = TrainedDetector(
            plan.architecture,
            teacher.names,
            packed_weights(network),
            side,
            usual,
            threshold,
            overlaps,
            doubts=bank.doubts,
        )
        return (
            with_bank(for_large(alone, mirrors), self._bench.bank_of(bank), teacher, photos)
            if plan.size == "large"
            else alone
        )


def _check_objects(photos: list[Labelled], names: list[str], unboxed: Collection[str]) -> None:
    if not (by_class := objects_by_class(photos)):
        raise VocalError("the teacher finds no object in these photos; box some, or lower its threshold")
    counts = {name: len(by_class.get(i, ())) for i, name in enumerate(names) if name in unboxed}
    if rare := [f"{name} ({count})" for name, count in counts.items() if count < FEW_OBJECTS]:
        warn(
            f"the teacher finds few objects of {abridge(rare, 20)}, so the network will learn little of them"
        )
