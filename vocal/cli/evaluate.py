"""`vocal evaluate`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from vocal.classes import MAX_EXAMPLES
from vocal.cli.options import Checkpoint, Model, Thresholds, Unlabelled, thresholds_given
from vocal.support.cache import digest
from vocal.support.errors import VocalError, abridge, recording_warnings, warn_of
from vocal.support.outputs import keeping_earlier, output_folder

if TYPE_CHECKING:
    from vocal.detector import Detector

_FIGURES, _PAGE = "evaluation.json", "evaluation.html"


class Labels(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"
    LABELME = "labelme"
    LABEL_STUDIO = "label-studio"
    CVAT = "cvat"


def evaluate(
    path: Annotated[Path, typer.Argument(metavar="DATASET", help="A labelled folder or ZIP file.")],
    shots: Annotated[
        int | None,
        typer.Option(
            min=0, max=MAX_EXAMPLES, metavar="K", help="Boxes a class; 0 is names alone. Default: all."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Draws the boxes.")] = 0,
    bank: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="From `vocal build` or `vocal train`. Repeat it to compare."),
    ] = None,
    threshold: Thresholds = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A copy of the detector, with the best thresholds or those given."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("evaluation"),
    form: Annotated[
        Labels | None, typer.Option("--format", case_sensitive=False, help="If it has several.")
    ] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Its labels, if it has several sets.")
    ] = None,
    checkpoint: Checkpoint = None,
    model: Model = None,
    unlabelled: Unlabelled = None,
) -> None:
    """Score a detector on a labelled dataset, and say what would improve it most."""
    banks = bank or []
    if banks and shots is not None:
        raise VocalError("give --shots or --bank, not both: a bank has its examples already")
    if save and len(banks) > 1:
        raise VocalError("--save stores one detector; give it with one --bank")
    with output_folder(out, "evaluate") as folder, recording_warnings() as printed:
        folder.claim([_FIGURES, _PAGE])
        from vocal.formats.datasets.examples import classes_of
        from vocal.formats.datasets.own.find import read_for_scoring

        labels = {"format": form and form.value, "annotations": annotations}
        dataset = read_for_scoring(
            path, cast(Any, labels["format"]), annotations, needs_training=not banks and shots != 0
        )
        from vocal.detector import Detector
        from vocal.jobs.compare import compared
        from vocal.jobs.diagnose import diagnose, has_other_examples
        from vocal.jobs.evaluate import evaluate_detector, own_names
        from vocal.jobs.evaluate_warnings import with_warnings
        from vocal.report.evaluation import comparison_of, evaluation_page, table_of
        from vocal.report.next_steps import Run, next_step
        from vocal.support.tensor_files import require_replaceable

        names = [entry.name for entry in dataset.vocabulary]
        for known in map(Detector.names_in, banks) if banks else [names]:  # any fault is told before the work
            thresholds_given(threshold, known)
        if save:
            require_replaceable(save, "classifier bank", "trained detector")
        classes, negatives = ([], []) if banks else classes_of(dataset, shots, seed)
        networks: dict[str, Any] = {"checkpoint": checkpoint, "model": model}

        def built(file: Path | None) -> Detector:
            given: dict[str, Any] = {"negatives": negatives, "unlabelled": unlabelled, "bank": file}
            return _at(Detector(cast(Any, classes), **given, **networks), threshold)

        detector = built(first := banks[0] if banks else None)
        diagnosis = diagnose(detector, dataset, evaluate_detector(detector, dataset))
        # The doubts have a key of their own.
        earlier = [
            text for text in printed if text not in detector.doubts and not text.endswith("of that kind")
        ]
        figures = diagnosis.figures
        figures |= with_warnings(figures, detector, dataset, bool(banks))
        if len(banks) > 1:
            figures["compared"] = compared(banks, detector, diagnosis.evaluation, built, dataset)
            for one in figures["compared"][1:]:
                figures["warnings"] += [f"{one['bank']}: {text}" for text in one["warnings"]]
        causes = list(figures["warnings"])
        figures["warnings"] += earlier

        source = {"shots": shots, "seed": seed or None, "bank": first, "unlabelled": unlabelled}
        facts = bool(detector.summary), has_other_examples(detector, dataset)
        run = Run(path, dataset, labels, networks, source, threshold or [], save, *facts)
        given = {None: "all training boxes", 0: "names alone"}.get(
            shots, f"up to {shots} boxes a class (seed {seed})"
        )
        given = (f"the bank {first.name}" if first else given) + " and unlabelled photos" * bool(unlabelled)
        setting = f"From {given}, on {figures['photos']} photos."
        page = evaluation_page(diagnosis, run, setting)
        text = json.dumps(
            {"version": 1, "shots": shots, "seed": seed} | figures, indent=2, ensure_ascii=False
        )
        if save:
            own, better = own_names(detector, names), {} if threshold else diagnosis.better_thresholds
            _save(detector, {own[name]: value for name, value in better.items()}, save)
        folder.begin(digest(text, page))
        folder.write(_FIGURES, f"{text}\n".encode(errors="replace"))
        folder.write(_PAGE, page.encode(errors="replace"))
        moved = folder.finish()

    _print_table(table_of(figures))
    if "compared" in figures:
        _print_table(comparison_of(figures["compared"]))
    warn_of(causes)
    if diagnosis.advice:
        step = next_step(next(iter(diagnosis.advice)), diagnosis, run)
        print(f"The weakest class is {step.name}: {step.cause}\nNext, {step.step}")
        print("".join(f"  {command}\n" for command in step.commands))
    print(f"{setting} Wrote {out / _FIGURES} and {out / _PAGE}\n{moved}".rstrip())


def _at(detector: "Detector", texts: list[str] | None) -> "Detector":
    """With the thresholds of `--threshold`. A bare number becomes the common one."""
    common = thresholds_given([text for text in texts or () if "=" not in text], detector.names)
    if isinstance(common, float):
        detector.threshold, detector.thresholds = common, {}
    _set_own(detector, detector.thresholds_for(thresholds_given(texts, detector.names)))
    return detector


def _set_own(detector: "Detector", thresholds: dict[str, float]) -> None:
    """A class at the common threshold goes on following it."""
    pairs = (detector.thresholds | thresholds).items()
    detector.thresholds = {name: value for name, value in pairs if value != detector.threshold}


def _save(detector: "Detector", thresholds: dict[str, float], path: Path) -> None:
    _set_own(detector, thresholds)
    with keeping_earlier(path, "evaluate"):
        detector.save(path)
    own = [f"{name} {value:g}" for name, value in detector.thresholds.items() if value != detector.threshold]
    print(
        f"Saved {path}. Its threshold is {detector.threshold:g}" + f", but for {abridge(own, 20)}" * bool(own)
    )


def _print_table(rows: list[list[str]]) -> None:
    table = Table(rows[0][0], *(Column(title, justify="right") for title in rows[0][1:]), box=None)
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)
    print()
