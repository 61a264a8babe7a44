"""Fuse text and examples into the classifier bank, an enriched one, and one for each synonym set."""

from dataclasses import replace

from stages import artifacts
from vocal.classifiers.aggregator import Aggregator
from vocal.classifiers.align import BankBuilder
from vocal.classifiers.bank import load_templates
from vocal.classifiers.embeddings import Embeddings
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.progress import progress
from vocal.synonyms import synonym_wordings
from vocal.vocabulary import load_vocabulary


def main() -> None:
    params = load_params()
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    builder = BankBuilder(
        vocabulary, Embeddings.load(artifacts.EMBEDDINGS), Aggregator.load(artifacts.AGGREGATOR)
    )
    templates = load_templates(artifacts.TEMPLATES)  # so that `vocal detect --bank` finds what the run finds
    replace(builder.build(params.alpha, params.align), templates=templates).save(artifacts.BANK)
    builder.build(params.alpha, params.align, enriched=True).save(artifacts.ENRICHED_BANK)
    artifacts.SYNONYM_BANKS.mkdir(exist_ok=True)
    wordings = synonym_wordings(vocabulary, params.synonyms.sets, params.seed)
    for wording, words in progress(wordings.items(), "Aligning synonym sets"):
        builder.build(params.alpha, params.align, words).save(artifacts.SYNONYM_BANKS / f"{wording}.pt")


if __name__ == "__main__":
    exit_on_error(main)
