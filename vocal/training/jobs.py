"""`train` and `distill`. They differ in where the bank comes from, and in how far its boxes count."""

import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, cast

import torch

from vocal.bank.bank import KIND, Bank
from vocal.detector import Detector
from vocal.detectors.loading import load_classes
from vocal.detectors.trained import file
from vocal.formats.examples import Pictures
from vocal.formats.given import FilePath, Given, Photos
from vocal.language.phrases import require_readable
from vocal.support.errors import VocalError, warn
from vocal.support.files import replacing
from vocal.support.outputs import keeping_earlier
from vocal.support.tensor_files import require_replaceable
from vocal.training import report
from vocal.training.members import Workbench
from vocal.training.plan import Plan, checked_size, plan_for
from vocal.training.project import ProjectLabels, Start, project_labels
from vocal.training.run import FitBank, Result, Run
from vocal.training.sources import (
    Labels,
    Source,
    as_given,
    dataset_labels,
    given_labels,
    under_names,
    unlabelled_sources,
)

_BANK_PHOTOS, _BANK_BOXES = 200, 4000  # a bank gains nothing from more, and its memory would grow
_FEWEST_PHOTOS, _FEW_PHOTOS, _FEWEST_UNLABELLED = 10, 100, 4


def train(
    classes: str | Iterable[str] | None = None,
    *,
    examples: FilePath | Mapping[str, Pictures] | None = None,
    negatives: Pictures | Mapping[str, Pictures] | None = None,
    vocabulary: FilePath | None = None,
    unlabelled: Photos | None = None,
    size: str = "large",
    minutes: float | None = None,
    checkpoint: FilePath | None = None,
    model: FilePath | None = None,
    device: str | torch.device | None = None,
    out: FilePath | None = None,
) -> Detector:
    """The most accurate detector that these labels allow. Its `summary` says how good it is.

    The arguments are `Detector`'s. `examples` may also be a project of `vocal teach`, and `unlabelled` may
    list videos. `size` is "large" (a fine-tuned network averaged with the bank), "small" (that network
    alone) or "nano" (one for real time). `minutes` bounds the time. `out` gets the detector, and beside it a
    sheet of drawings.
    """
    size, target = checked_size(size), None if out is None else Path(out)
    with workbench(target, checkpoint=checkpoint, model=model, device=device) as (bench, keep):
        unlabelled = [unlabelled] if isinstance(unlabelled, str | PathLike) else list(unlabelled or ())
        stored = _stored_labels(examples, unlabelled) if isinstance(examples, str | PathLike) else None
        given = Given(stored.classes if stored else []).plus(
            classes, None if stored else examples, negatives, vocabulary
        )
        labels = joined(given, stored, bench.scratch)
        plan = plan_for(size, labels, unlabelled_sources(unlabelled, bench.scratch, target), True, None)
        start = stored.start if isinstance(stored, ProjectLabels) else None
        return Run(plan, bench, minutes)(bank_fitter(plan, labels, start, bench), False, keep).detector


def joined(given: Given, stored: Labels | None, scratch: Path) -> Labels:
    """`given` has the classes of `stored` too."""
    if not given.classes:
        raise VocalError("give at least one class through classes, examples or vocabulary")
    require_readable(given.classes)
    own, names = given_labels(given, scratch), [entry.name for entry in given.classes]
    return Labels(
        own.classes,
        under_names([*(stored.training if stored else ()), *own.training], names),
        under_names(stored.validation if stored else (), names),
    )


def bank_fitter(plan: Plan, labels: Labels, start: Start | None, bench: Workbench) -> FitBank:
    if not plan.training and not plan.unlabelled:
        raise VocalError("there is no photo to train on; give boxed examples, or unlabelled photos")
    stills = [one.path for one in plan.unlabelled if not one.every]

    def fit_bank(sources: Sequence[Source]) -> Detector:
        shown = as_given(labels.classes, _for_bank(sources))
        by_name = len(stills) >= _FEWEST_UNLABELLED and not all(entry.examples for entry in shown.classes)
        unlabelled = stills if by_name else None
        if start:
            bank = Detector(bank=start.bank, **bench.options)
            kept = {bank.names[place]: name for place, name in start.names.items()}
            return bank.refit(shown.classes, shown.negatives, kept, unlabelled=unlabelled)
        parts: dict[str, Any] = {"negatives": shown.negatives, "unlabelled": unlabelled}
        return Detector(cast(Any, shown.classes), **parts, **bench.options)

    return fit_bank


def distill(
    paths: Sequence[Path],
    bank: Path,
    labelled: Path | None,
    out: Path,
    size: str,
    steps: int | None,
    minutes: float | None,
    **options: Any,
) -> Detector:
    """The bank's boxes are objects in every photo, where the user's answers leave them open."""
    size, names = checked_size(size), Detector.names_in(bank)
    if out.exists() and out.samefile(bank):
        raise VocalError(f"{out} is the teacher's bank; choose another name for --out")
    if size == "large" and not isinstance(load_classes(bank), Bank):
        raise VocalError(
            f"{bank} is a trained detector, and the size large needs a bank; choose small or nano"
        )
    with workbench(out, **options) as (bench, keep):
        if not (stored := _stored_labels(labelled, paths) if labelled else Labels([], [])):
            raise VocalError(f"{labelled} is neither a project of `vocal teach` nor a labelled dataset")
        taught = under_names((replace(one, taught=True) for one in stored.training), names)
        labels = Labels([], taught, under_names(stored.validation, names))
        plan = plan_for(size, labels, unlabelled_sources(paths, bench.scratch, out), False, steps)
        if (count := sum(one.count for one in plan.training + plan.unlabelled)) < _FEWEST_PHOTOS:
            raise VocalError(
                f"there are {count} photos and frames; a student needs at least {_FEWEST_PHOTOS}"
            )
        if count < _FEW_PHOTOS:
            warn(f"{count} photos and frames are few, so the student may learn little; 300 are better")
        return Run(plan, bench, minutes)(lambda _: Detector(bank=bank, **options), True, keep).detector


@contextmanager
def workbench(out: Path | None, **options: Any) -> Iterator[tuple[Workbench, Callable[[Result], None]]]:
    """With the function that stores a result. A place that cannot take it is refused before the work."""

    def keep(result: Result) -> None:
        if not out:
            return print(result.detector.summary, file=sys.stderr)
        result.detector.save(out)
        drawn = out.with_name(f"{out.stem}-sheet.jpg")
        with keeping_earlier(drawn, "train"), replacing(drawn) as scratch:
            scratch.write_bytes(report.sheet(result.detector, result.shown))
        print(f"{result.detector.summary}\nThe detector: {out}, drawn in {drawn}")

    if out:
        require_replaceable(out, file.KIND, KIND)
    with keeping_earlier(out, "train") if out else nullcontext(), tempfile.TemporaryDirectory() as scratch:
        yield Workbench(Path(scratch), options), keep


def _stored_labels(path: FilePath, photos: Sequence[Any]) -> Labels | None:
    folders = [Path(one) for one in photos if isinstance(one, str | PathLike) and Path(one).is_dir()]
    return project_labels(Path(path), folders) or dataset_labels(path)


def _for_bank(sources: Sequence[Source]) -> list[Source]:
    """Whole photos, the first of each class before the rest."""
    shuffled, seen, ranks = random.Random(0).sample(sources, len(sources)), Counter[str](), []
    for source in shuffled:
        present = {name for name, _ in source.answers.confirmed}
        ranks.append(min((seen[name] for name in present), default=seen[""]))
        seen.update(present or [""])
    ordered = [shuffled[place] for place in sorted(range(len(shuffled)), key=ranks.__getitem__)]
    boxes = accumulate((len(one.answers.confirmed) for one in ordered), initial=0)
    firsts = ranks.count(0)
    kept = {
        one.path
        for place, (one, before) in enumerate(zip(ordered, boxes, strict=False))
        if place < firsts or (place < _BANK_PHOTOS and before < _BANK_BOXES)
    }
    return [one for one in sources if one.path in kept]
