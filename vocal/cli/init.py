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
    has_data = any(one.strip().startswith(("data.root", "data.dataset")) for one in assignments or ())
    first = "" if has_data else f"set data.dataset, data.format and data.root in {PARAMS_FILE}, and "
    print(f"Next, in {folder}: {first}run: dvc repro")
    print("Then commit that run, so that `dvc metrics diff` has a baseline.")
