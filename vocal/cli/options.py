"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Classes = Annotated[list[str] | None, typer.Option("--classes", metavar="NAMES", help="Separated by commas.")]
Examples = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A labelled dataset, or a folder of cut-outs a class."),
]
Negatives = Annotated[Path | None, typer.Option(metavar="DIR", help="Photos that show none of the classes.")]
Unlabelled = Annotated[
    Path | None,
    typer.Option(metavar="PHOTOS", help="Photos like those to search, for classes without examples."),
]
BankFile = Annotated[Path | None, typer.Option(metavar="FILE", help="From `vocal build` or `vocal train`.")]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="An OWL-ViT, an OWLv2 or DETR, for the boxes.")
]
VocabularyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Classes as text, CSV or YAML.")]
Checkpoint = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A frozen or centernet2 detector, for the default one.")
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N or mps. Default: a GPU if there is one.")
]
Size = Annotated[
    str,
    typer.Option(metavar="NAME", help="large: the most accurate. small: no large models. nano: real time."),
]
Minutes = Annotated[
    float | None, typer.Option(metavar="N", help="Train for less, so as to end in about this time.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="A value to set on top.")
]
