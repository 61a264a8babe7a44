"""`vocal train`."""

from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import Checkpoint, Classes, Device, Minutes, Model, Negatives, Size, VocabularyFile


def train(
    labelled: Annotated[
        Path | None,
        typer.Argument(metavar="LABELLED", help="A labelled dataset, or a project of `vocal teach`."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("model.pt"),
    size: Size = "large",
    unlabelled: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="More photos, folders of them, or videos.")
    ] = None,
    minutes: Minutes = None,
    classes: Classes = None,
    vocabulary: VocabularyFile = None,
    negatives: Negatives = None,
    checkpoint: Checkpoint = None,
    model: Model = None,
    device: Device = None,
) -> None:
    """Train the most accurate detector that your labels allow, for `vocal detect --bank`."""
    from vocal.training import jobs

    jobs.train(
        ",".join(classes or ()),
        examples=labelled,
        negatives=negatives,
        vocabulary=vocabulary,
        unlabelled=unlabelled,
        size=size,
        minutes=minutes,
        checkpoint=checkpoint,
        model=model,
        device=device,
        out=out,
    )
