"""The `vocal` command. Each subcommand imports the library late, so that `--help` does not wait for torch."""

import typer

from vocal.cli import build, check, detect, init, profile, study
from vocal.support.errors import exit_on_error

app = typer.Typer(
    help="Open-vocabulary object detection from words, example pictures, or both.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

for command in (detect.detect, build.build, init.init, profile.profile, check.check, study.study):
    app.command()(command)


def main() -> None:
    exit_on_error(app)
