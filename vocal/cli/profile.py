"""`vocal profile`."""

from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import Assignments
from vocal.project.params_file import PARAMS_FILE
from vocal.project.profiles import apply_profile


def profile(
    name: Annotated[str, typer.Argument(help="A file in profiles/, without .yaml.")],
    assignments: Assignments = None,
) -> None:
    """Write a profile's values to params.yaml. Keys that it does not name return to their defaults."""
    apply_profile(Path(), name, assignments or ())
    print(f"{PARAMS_FILE} now holds the profile {name}. Next: dvc repro")
