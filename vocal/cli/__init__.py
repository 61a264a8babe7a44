"""The `vocal` command. Each subcommand imports the library late, so that `--help` does not wait for torch."""

from typing import Annotated

import typer

from vocal import __version__
from vocal.cli import build, check, detect, distill, evaluate, export, init, profile, study, teach, train
from vocal.support.errors import exit_on_error
from vocal.support.startup import limit_garbage_collection

app = typer.Typer(
    help="Open-vocabulary object detection from words, example pictures, or both.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

for command in (
    teach.teach,
    detect.detect,
    build.build,
    train.train,
    distill.distill,
    export.export,
    evaluate.evaluate,
    init.init,
    profile.profile,
    check.check,
    study.study,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vocal {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    limit_garbage_collection()
    exit_on_error(app)
