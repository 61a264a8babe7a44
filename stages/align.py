"""Fuse text and examples into the classifier bank, and into one more bank for each synonym set."""

from stages import artifacts
from vocal.classifiers.aggregator import Aggregator
from vocal.classifiers.align import BankBuilder
from vocal.classifiers.embeddings import Embeddings
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.progress import progress
from vocal.vocabulary import load_vocabulary, synonym_sets


def main() -> None:
    params = load_params()
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    builder = BankBuilder(
        vocabulary, Embeddings.load(artifacts.EMBEDDINGS), Aggregator.load(artifacts.AGGREGATOR)
    )
    builder.build(params.alpha, params.align).save(artifacts.BANK)
    artifacts.SYNONYM_BANKS.mkdir(exist_ok=True)
    sets = synonym_sets(vocabulary, params.synonyms.sets, params.seed)
    for number, words in enumerate(progress(sets, "Aligning synonym sets"), start=1):
        builder.build(params.alpha, params.align, words).save(artifacts.SYNONYM_BANKS / f"set{number:02d}.pt")


if __name__ == "__main__":
    exit_on_error(main)
