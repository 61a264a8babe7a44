"""`vocal evaluate`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from vocal.classes import MAX_EXAMPLES
from vocal.cli.options import BankFile, Checkpoint, Model, Unlabelled
from vocal.support.cache import digest
from vocal.support.errors import VocalError, recording_warnings, warn_of
from vocal.support.outputs import output_folder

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
    bank: BankFile = None,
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
    """Build a detector from a dataset's training photos, and score it on the others."""
    if bank and shots is not None:
        raise VocalError("give --shots or --bank, not both: a bank has its examples already")
    with output_folder(out, "evaluate") as folder, recording_warnings() as printed:
        folder.claim([_FIGURES, _PAGE])
        from vocal.formats.datasets.examples import classes_of
        from vocal.formats.datasets.own.find import read_for_scoring

        dataset = read_for_scoring(
            path, cast(Any, form and form.value), annotations, needs_training=not bank and shots != 0
        )
        from vocal.detector import Detector
        from vocal.jobs.evaluate import evaluate_detector
        from vocal.jobs.evaluate_warnings import class_warnings
        from vocal.report.evaluation import evaluation_page, table_of, warnings_by_cause

        classes, negatives = ([], []) if bank else classes_of(dataset, shots, seed)
        detector = Detector(
            cast(Any, classes),
            negatives=cast(Any, negatives),
            unlabelled=unlabelled,
            bank=bank,
            checkpoint=checkpoint,
            model=model,
        )
        evaluation = evaluate_detector(detector, dataset)
        drawn = None if bank else {entry.name: entry.examples for entry in classes}
        by_class = class_warnings(detector, dataset, evaluation.figures, drawn)
        for name, listed in by_class.items():
            evaluation.figures["classes"][name]["warnings"] = listed
        # The doubts have a key of their own.
        earlier = [
            text for text in printed if text not in detector.doubts and not text.endswith("of that kind")
        ]
        evaluation.figures["warnings"] = (causes := warnings_by_cause(by_class)) + earlier

        given = {None: "all training boxes", 0: "names alone"}.get(
            shots, f"up to {shots} boxes a class (seed {seed})"
        )
        given = (f"the bank {bank.name}" if bank else given) + " and unlabelled photos" * bool(unlabelled)
        setting = f"From {given}, on {evaluation.figures['photos']} photos."
        figures = {"version": 1, "shots": shots, "seed": seed} | evaluation.figures
        page = evaluation_page(evaluation, dataset, path.absolute().name, setting)
        text = json.dumps(figures, indent=2, ensure_ascii=False) + "\n"
        folder.begin(digest(text, page))
        folder.write(_FIGURES, text.encode())
        folder.write(_PAGE, page.encode(errors="replace"))
        moved = folder.finish()
    header, *rows = table_of(figures)
    table = Table(header[0], *(Column(title, justify="right") for title in header[1:]), box=None)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)
    warn_of(causes)
    print(f"{setting} Wrote {out / _FIGURES} and {out / _PAGE}\n{moved}".rstrip())
