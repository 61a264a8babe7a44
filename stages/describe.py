"""Describe each class, and split the descriptions into elements."""

from stages import artifacts
from vocal.classes import load_vocabulary
from vocal.language.describe import describe
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_table


def main() -> None:
    params = load_params()
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    write_table(artifacts.DESCRIPTIONS, describe(vocabulary, params.describe, params.precision))


if __name__ == "__main__":
    exit_on_error(main)
