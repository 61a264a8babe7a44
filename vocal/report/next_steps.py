"""A diagnosis as sentences, and as the commands that take its next step."""

import os
import shlex
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vocal.evaluation.advice import Step
from vocal.evaluation.held_out import FEWEST_OBJECTS
from vocal.evaluation.matching import Error
from vocal.formats.datasets.own.find import find_dataset
from vocal.formats.datasets.tables import Dataset
from vocal.jobs.diagnose import Diagnosis, folder_of
from vocal.support.errors import VocalError

Options = dict[str, Any]  # by the option's name; a list repeats it, and None leaves it out

_ONE_SET = "That takes a dataset with one set of labels, so first make a copy that has these alone."


@dataclass(frozen=True)
class Run:
    """How `vocal evaluate` was called, and what its first detector is."""

    path: Path
    dataset: Dataset
    labels: Options = field(default_factory=dict)  # format and annotations
    networks: Options = field(default_factory=dict)  # checkpoint and model
    source: Options = field(default_factory=dict)  # shots, seed, bank and unlabelled
    thresholds: list[str] = field(default_factory=list)
    saved: Path | None = None
    is_trained: bool = False
    has_other_examples: bool = False  # than the dataset's

    @cached_property
    def name(self) -> str:
        path = Path(os.path.abspath(self.path))  # noqa: PTH100, since a link keeps its name
        return (path.name if path.is_dir() else path.stem) or "dataset"

    @cached_property
    def labelled(self) -> Path | None:
        """A path that names these labels without options, as the other commands need it."""
        form, annotations = self.labels.get("format"), self.labels.get("annotations")
        if not form and not annotations:
            return self.path
        with suppress(VocalError):
            path = self.path / annotations if annotations else self.path
            found, photos = find_dataset(path), self.photos(train=False)
            if (
                found
                and form in (None, found.format)
                and (path == self.path or photos.is_relative_to(found.root.absolute()))
            ):
                return path
        return None

    def photos(self, train: bool) -> Path:
        """The folder of all photos, or of the training ones."""
        images = self.dataset.images
        return folder_of(list(map(Path, (images.filter("train") if train else images)["path"])))

    @cached_property
    def training_folder(self) -> Path | None:
        """None unless the training photos lie apart from the scored ones."""
        images = self.dataset.images
        if not images["train"].any():
            return None
        folder = self.photos(train=True)
        return (
            None if any(Path(p).is_relative_to(folder) for p in images.filter("scored")["path"]) else folder
        )

    def evaluate(self, **options: Any) -> str:
        return _command("evaluate", self.path, self.labels | options | self.networks)


@dataclass(frozen=True)
class NextStep:
    name: str
    cause: str
    step: str
    commands: list[str]


def next_step(name: str, diagnosis: Diagnosis, run: Run) -> NextStep:
    advice, row = diagnosis.advice[name], diagnosis.figures["classes"][name]
    cause = f"{advice.why}. {_evidence(name, advice.cause, advice.step, diagnosis)}".strip()
    if advice.step == Step.THRESHOLD:
        detail, commands = _threshold(row, diagnosis, run)
    elif advice.step == Step.UNUSED:
        detail = f"It had {row['examples']} of this class, and the dataset has at least twice as many."
        commands = [run.evaluate(unlabelled=run.source.get("unlabelled"), save=Path(f"{run.name}.pt"))]
    elif not run.labelled:
        detail, commands = _ONE_SET, []
    elif advice.step == Step.TRAIN:
        detail = f"It has {row['examples']} examples, and a quick detector gains little from more. " * (
            not run.is_trained
        )
        detail += (
            "Training says how long it will take, and ends with its figures beside the quick detector's."
        )
        commands = [_command("train", run.labelled, {"out": Path(f"{run.name}-trained.pt")} | run.networks)]
    else:
        detail, commands = _teach(row, advice.step, run.labelled, run)
    return NextStep(name, cause, f"{advice.how}. {detail}", commands)


def _evidence(name: str, cause: Error, step: Step, diagnosis: Diagnosis) -> str:
    row, names = diagnosis.figures["classes"][name], list(diagnosis.figures["classes"])
    kinds = [cause, Error.BOTH] if cause == Error.BACKGROUND else [cause]
    count, gain = sum(row["errors"][kind] for kind in kinds), max(row["AP50_gains"][kind] for kind in kinds)
    sentences = []
    if step == Step.THRESHOLD:
        sentences.append(f"That makes {count} of its {sum(row['errors'].values())} errors.")
    elif gain >= 1:
        sentences.append(f"Mending that would add {gain:.0f} to its AP50.")
    elif cause == Error.LOOSE and row["IoU"]:
        sentences.append(f"Its hits have a median IoU of {row['IoU']:.2f}, so its AP is {row['AP']:.0f}.")
    if cause == Error.CONFUSED and (rival := diagnosis.rival_of(names.index(name))) is not None:
        sentences.append(f"Most often the other is {names[rival]}.")
    suspects = len(diagnosis.suspects.filter(class_id=names.index(name)))
    if cause == Error.BACKGROUND and suspects:
        sentences.append(f"Look at the likely missing labels first: it has {suspects}.")
    if row["objects"] < 2 * FEWEST_OBJECTS:
        sentences.append("With so few objects, its figures are rough.")
    return " ".join(sentences)


def _threshold(row: dict[str, Any], diagnosis: Diagnosis, run: Run) -> tuple[str, list[str]]:
    detail = (
        f"Use {row['best_threshold']:g} in place of {row['threshold']:g}. On photos that had no part in the "
        f"choice, it adds {row['threshold_gain']:.0f} to its F1."
    )
    if run.saved and not run.thresholds:
        return f"{detail} {run.saved} has it now.", []
    better = [f"{name}={value:g}" for name, value in diagnosis.better_thresholds.items()]
    bank = run.source.get("bank")
    options = {
        "threshold": run.thresholds + better if run.thresholds else None,
        "save": Path(f"{bank.stem if bank else run.name}-tuned.pt"),
    }
    saves = "This saves a copy of the detector with each class's best threshold, for --bank."
    return f"{detail} {saves}", [run.evaluate(**run.source, **options)]


def _teach(row: dict[str, Any], step: Step, labelled: Path, run: Run) -> tuple[str, list[str]]:
    folder, root = run.training_folder or run.photos(train=False), run.photos(train=False)
    # A project's exports must not lie in the dataset, where they would be read as its labels.
    top = Path(os.path.abspath(run.path)) if run.path.is_dir() else root  # noqa: PTH100
    project = Path(f"{run.name}-taught")
    project = top.parent / project if Path.cwd().is_relative_to(top.resolve()) else project
    folder = folder if run.path.is_absolute() else _from_here(folder)
    if step == Step.NOES:
        detail = 'In Review, answer no to the wrong boxes. If the photos lack no label, "Mark them complete".'
    else:
        place = (
            "Unpack the ZIP file to add photos that show more"
            if run.path.suffix.lower() == ".zip"
            else (f"Add photos that show more to {folder}")
        )
        detail = f"It has {row['examples']} now. {place}, and box them on the page."
    bank = run.source.get("bank") if run.has_other_examples and not run.is_trained else None
    commands = [
        _command("teach", folder, {"labels": labelled, "bank": bank, "project": project} | run.networks)
    ]
    result = Path(f"{run.name}-trained.pt") if run.is_trained else project / "bank.pt"
    if run.is_trained:
        commands.append(_command("train", project, {"unlabelled": folder, "out": result} | run.networks))
    if not run.training_folder:
        return f"{detail} That detector learns from the scored photos too, so measure it on others.", commands
    return detail, [*commands, run.evaluate(bank=result)]


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _command(name: str, path: Path, options: Options) -> str:
    """For this system's shell."""

    def text(value: Any) -> str:
        return f".{os.sep}{value}" if isinstance(value, Path) and str(value).startswith("-") else str(value)

    words = ["vocal", name, text(path)]
    for option, given in options.items():
        for value in given if isinstance(given, list) else [] if given is None else [given]:
            words += [f"--{option}", text(value)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
