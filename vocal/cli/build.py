"""`vocal build`."""

from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import (
    Checkpoint,
    Classes,
    Device,
    Examples,
    Model,
    Negatives,
    Unlabelled,
    VocabularyFile,
)
from vocal.support.outputs import keeping_earlier


def build(
    classes: Classes = None,
    examples: Examples = None,
    vocabulary: VocabularyFile = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("bank.pt"),
    checkpoint: Checkpoint = None,
    negatives: Negatives = None,
    unlabelled: Unlabelled = None,
    model: Model = None,
    device: Device = None,
) -> None:
    """Save your classes as a classifier bank, for `vocal detect --bank`."""
    from vocal.detector import Detector
    from vocal.support.tensor_files import require_replaceable

    require_replaceable(out, "classifier bank")
    with keeping_earlier(out, "build"):
        detector = Detector(
            ",".join(classes or ()),
            examples=examples,
            vocabulary=vocabulary,
            negatives=negatives,
            unlabelled=unlabelled,
            checkpoint=checkpoint,
            model=model,
            device=device,
        )
        detector.save(out)
        print(f"{len(detector.names)} classes: {out}")
