"""`vocal teach`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import BankFile, Checkpoint, Classes, Model, VocabularyFile
from vocal.support.errors import VocalError, warn_of


def teach(
    photos: Annotated[
        Path, typer.Argument(metavar="PHOTOS", help="A folder of photos. It is never changed.")
    ],
    classes: Classes = None,
    vocabulary: VocabularyFile = None,
    bank: BankFile = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="DATASET", help="A labelled dataset to start from.")
    ] = None,
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For answers and exports.", show_default="PHOTOS-taught"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", show_default="any free one")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    checkpoint: Checkpoint = None,
    model: Model = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N or mps.")] = None,
) -> None:
    """Teach a detector your own classes, on a page in your browser."""
    from vocal.teach.labels import take_labels
    from vocal.teach.project import Networks, Project
    from vocal.teach.serve import listening, serve
    from vocal.teach.session import Session
    from vocal.teach.start import take_bank, take_words
    from vocal.training.page import TRAINER

    if model and checkpoint:
        raise VocalError("give a model or a checkpoint, not both: a checkpoint names its own model")
    if checkpoint and not checkpoint.is_file():
        raise VocalError(f"{checkpoint}: no such file; it should be a detector's checkpoint")
    with listening(port) as listener, closing(Project(photos, project)) as opened:
        if bank:
            take_bank(opened, bank)
        take_words(opened, ",".join(classes or ()), vocabulary)
        take_labels(opened, labels)
        warn_of([f"{name}: {fault}" for name, fault in sorted(opened.problems().items())], 5)
        serve(Session(opened, Networks(checkpoint, model, device), TRAINER), listener, browser)
