"""`vocal init`."""

from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import Assignments
from vocal.project.params_file import PARAMS_FILE


def init(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")] = Path(),
    assignments: Assignments = None,
) -> None:
    """Write the DVC project into a folder, to train and evaluate on your own dataset."""
    from vocal.project.init import init_project

    init_project(folder, assignments or ())
    print(
        f"Next, in {folder}: set data.dataset, data.format and data.root in {PARAMS_FILE}, and run: dvc repro"
    )
