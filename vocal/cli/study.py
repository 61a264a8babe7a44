"""`vocal study`."""

from typing import Annotated

import typer


def study(
    name: Annotated[
        str,
        typer.Argument(
            help="alpha or seeds; classifiers or examples (the first paper), or synonyms (the second)."
        ),
    ],
    repeats: Annotated[int | None, typer.Option(min=1, help="Trainings or seeds for each row.")] = None,
    queue: Annotated[bool, typer.Option("--queue", help="Only queue them, for `dvc queue start`.")] = False,
) -> None:
    """Run a table's rows as DVC experiments on top of params.yaml, and gather them in reports/."""
    from vocal.project.studies.run import run_study

    run_study(name, repeats, queue)
