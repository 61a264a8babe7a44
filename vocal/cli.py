"""The `vocal` command."""

from pathlib import Path
from typing import Annotated

import typer

from vocal.params_file import PARAMS_FILE, load_params
from vocal.profiles import apply_profile
from vocal.support.errors import VocalError, exit_on_error

app = typer.Typer(
    help="Open-vocabulary object detection from words, example pictures, or both.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def profile(
    name: Annotated[str, typer.Argument(help="A file in profiles/, without .yaml.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="A value to set on top.")
    ] = None,
) -> None:
    """Write a profile's values to params.yaml. Keys that it does not name return to their defaults."""
    apply_profile(Path(), name, assignments or ())
    print(f"{PARAMS_FILE} now holds the profile {name}. Next: dvc repro")


@app.command()
def check() -> None:
    """List what a run with params.yaml still lacks."""
    from vocal.readiness import downloads, faults, lacks

    params = load_params()
    if pending := downloads(params):
        print("The data stage will download:" + "".join(f"\n  - {note}" for note in pending), flush=True)
    if problems := faults(params) + lacks(params):
        raise VocalError("not ready to run:" + "".join(f"\n  - {problem}" for problem in problems))
    print("Ready to run.")


@app.command()
def study(
    name: Annotated[str, typer.Argument(help="classifiers (the first paper) or synonyms (the second).")],
    repeats: Annotated[int | None, typer.Option(min=1, help="Trainings for each row.")] = None,
    queue: Annotated[bool, typer.Option("--queue", help="Only queue them, for `dvc queue start`.")] = False,
) -> None:
    """Run a paper's table as DVC experiments on top of params.yaml, and gather them in reports/."""
    from vocal.studies.run import run_study

    run_study(name, repeats, queue)


def main() -> None:
    exit_on_error(app)
