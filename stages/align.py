"""Fuse text and examples into the classifier bank, an enriched one, and one for each synonym set."""

from stages import artifacts
from vocal.bank.aggregator import Aggregator
from vocal.bank.align import BankBuilder
from vocal.bank.compared import alignment_metrics, with_fixed_marginals, with_heads
from vocal.bank.embeddings import Embeddings
from vocal.classes import load_vocabulary
from vocal.detectors.kinds import kind_for
from vocal.language.synonyms import HELD_OUT, NAMES, synonym_wordings
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error, warn_of
from vocal.support.files import write_json, write_text
from vocal.support.progress import progress
from vocal.support.runtime import best_device


def main() -> None:
    params = load_params()
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    builder = BankBuilder(
        vocabulary,
        Embeddings.load(artifacts.EMBEDDINGS),
        Aggregator.load(artifacts.AGGREGATOR),
        (),
        best_device(),
    )
    fit_heads = kind_for(params).head_fitter(artifacts.SUPPORT, params)
    equal = builder.build(params.alpha, with_fixed_marginals(params.align))
    bank = with_heads(builder.build(params.alpha, params.align), fit_heads, equal)
    bank.save(artifacts.BANK)
    warn_of(bank.doubts)
    builder.build(params.alpha, params.align, enriched=True).save(artifacts.ENRICHED_BANK)
    write_text(
        artifacts.SYNONYM_BANKS / "README.txt", "One bank for each synonym set.\n"
    )  # DVC warns of an empty folder
    wordings = synonym_wordings(vocabulary, params.synonyms.sets, params.seed)
    # So that `report` and `page` need no bank, and so no PyTorch.
    facts = {"metrics": alignment_metrics(bank), "input_weights": bank.input_weights}
    write_json(artifacts.ALIGNMENT, facts | {"wordings": wordings | {NAMES: bank.names}})
    for wording, words in progress(wordings.items(), "Aligning synonym sets"):
        bank = builder.build(params.alpha, params.align, words)
        # Of the classifiers with examples, only the aligned one is scored on held-out synonyms.
        bank = fit_heads(bank) if wording.startswith(HELD_OUT) else with_heads(bank, fit_heads)
        bank.save(artifacts.SYNONYM_BANKS / f"{wording}.pt")


if __name__ == "__main__":
    exit_on_error(main)
