"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from vocal.detectors.thresholds import Threshold, by_class, checked
from vocal.support.errors import VocalError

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
Thresholds = Annotated[
    list[str] | None,
    typer.Option(
        "--threshold", metavar="[NAME=]X", help="From 0 to 1; lower finds more. Repeat it for single classes."
    ),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="A value to set on top.")
]


def thresholds_given(texts: Sequence[str] | None, names: Sequence[str]) -> Threshold:
    """A bare number holds for every class that is not named."""
    given: dict[str, float] = {}
    for text in texts or ():
        name, _, number = text.rpartition("=")
        try:
            given[name.strip()] = checked(float(number.replace(",", ".")), name)
        except ValueError:
            raise VocalError(
                f'--threshold cannot be {text!r}; it accepts a number from 0 to 1, or "NAME=0.45"'
            ) from None
    common = given.pop("", None)
    if not given:
        return common
    return ({} if common is None else dict.fromkeys(names, common)) | by_class(given, names)
