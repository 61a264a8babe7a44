"""`vocal build`."""

from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import Checkpoint, Classes, Examples, VocabularyFile


def build(
    classes: Classes = None,
    examples: Examples = None,
    vocabulary: VocabularyFile = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("bank.pt"),
    checkpoint: Checkpoint = None,
) -> None:
    """Save your classes as a classifier bank, for `vocal detect --bank`."""
    from vocal.detector import Detector
    from vocal.support.tensor_files import require_replaceable

    require_replaceable(out, "classifier bank")
    detector = Detector(
        ",".join(classes or ()), examples=examples, vocabulary=vocabulary, checkpoint=checkpoint
    )
    detector.save(out)
    print(f"{len(detector.names)} classes: {out}")
