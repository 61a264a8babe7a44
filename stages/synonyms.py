"""Settle each class's synonyms, and which of them training may not see."""

from stages import artifacts
from vocal.classes import load_vocabulary, save_vocabulary
from vocal.language.other_names import with_model_synonyms
from vocal.language.synonyms import with_held_out, with_synonym_file
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error


def main() -> None:
    params = load_params()
    vocabulary = with_synonym_file(load_vocabulary(artifacts.CLASSES), params.data.synonyms)
    if params.synonyms.ask_model:
        vocabulary = with_model_synonyms(vocabulary, params.describe, params.precision)
    vocabulary = with_held_out(vocabulary, params.synonyms.held_out_share, params.seed)
    save_vocabulary(artifacts.VOCABULARY, vocabulary)


if __name__ == "__main__":
    exit_on_error(main)
