"""Paraphrase captions, or descriptions where there are none, and find the classes that captions mention."""

from functools import partial

import polars as pl

from stages import artifacts
from vocal.classes import load_vocabulary
from vocal.language.backtranslate import Translate, backtranslate
from vocal.language.fairseq_model import translate_with_fairseq
from vocal.language.mentions import find_mentions
from vocal.language.translators import translate
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_table


def main() -> None:
    params = load_params()
    settings = params.backtranslate
    translator: Translate = partial(translate, settings.model, params.precision)
    if settings.backend == "fairseq":
        translator = partial(translate_with_fairseq, settings.model)
    captions, descriptions = backtranslate(
        pl.read_parquet(artifacts.CAPTIONS),
        pl.read_parquet(artifacts.DESCRIPTIONS),
        settings,
        translator,
        params.seed,
    )
    write_table(artifacts.ALL_CAPTIONS, captions)
    write_table(artifacts.ALL_DESCRIPTIONS, descriptions)
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    vocabulary = [entry for entry in vocabulary if entry.dataset == vocabulary[0].dataset]
    write_table(artifacts.MENTIONS, find_mentions(captions, vocabulary))


if __name__ == "__main__":
    exit_on_error(main)
