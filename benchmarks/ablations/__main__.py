"""Scores every variant for each draw of examples. The detector is the run's own: banks are swapped in."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import polars as pl
import typer

from benchmarks.ablations.report import write_report
from benchmarks.ablations.variants import MOST_EXAMPLES, Variant, variants
from stages import artifacts
from vocal.bank.aggregator import Aggregator
from vocal.bank.align import BankBuilder
from vocal.bank.bank import Bank
from vocal.bank.embed import Wording, embed_words, with_examples
from vocal.bank.embeddings import Embeddings
from vocal.classes import Vocabulary, load_vocabulary
from vocal.detectors.detect_all import detect
from vocal.detectors.detr.model import DetrModel
from vocal.detectors.frozen.scorer import CosineScorer
from vocal.detectors.predictor import Predictor
from vocal.encoders.build import build_encoder
from vocal.encoders.protocol import Encoder
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.examples import examples_by_class
from vocal.formats.datasets.prepare import prepare_data
from vocal.language.describe import DESCRIPTIONS
from vocal.language.description_file import read_descriptions
from vocal.language.elements import split_elements
from vocal.params import DETR, Params
from vocal.project.params_file import load_params
from vocal.support.errors import VocalError, exit_on_error
from vocal.support.progress import progress
from vocal.support.runtime import Runtime

_WRONG_SENSES = Path(__file__).with_name("wrong_senses.json")  # model-written


def described_by(path: Path, encoder: Encoder, vocabulary: Vocabulary, count: int) -> Embeddings:
    """The file's descriptions for the classes that it has, and the run's own for the rest."""
    listed = read_descriptions(path, vocabulary)
    rows = [
        (class_id, text, split_elements(text))
        for class_id, entry in enumerate(vocabulary)
        for text in listed.get(entry.name, [])[:count]
    ]
    new = pl.DataFrame(rows, DESCRIPTIONS, orient="row")
    kept = pl.read_parquet(artifacts.ALL_DESCRIPTIONS).join(new, on="class_id", how="anti")
    return embed_words(encoder, vocabulary, pl.concat([new, kept.select(DESCRIPTIONS.names())]), Wording())


def bank_of(variant: Variant, vocabulary: Vocabulary) -> Bank:
    aggregator = Aggregator.load(artifacts.AGGREGATOR)
    if not variant.prototypes:
        aggregator.prototype_blend = 1.0
    return BankBuilder(vocabulary, variant.embeddings, aggregator).build(variant.alpha, variant.align)


def wrong_weight(bank: Bank) -> float | None:
    shares = [[w for source, w in weights["examples"] if source == "wrong"] for weights in bank.input_weights]
    return fmean(map(sum, filter(None, shares))) if any(shares) else None


def accuracies(banks: Mapping[str, Bank], params: Params, classes: int) -> dict[str, float]:
    """AP50 of each bank's multimodal classifier. Equal ones are scored once."""
    images, ids = pl.read_parquet(artifacts.IMAGES).filter("scored"), list(range(classes))
    first: dict[str, str] = {}
    twin = {key: first.setdefault(bank.key, key) for key, bank in banks.items()}
    model = DetrModel(CosineScorer.load(artifacts.DETECTOR), Runtime(params.precision))
    predictors = {key: Predictor(model, banks[key], split_long=False) for key in first.values()}
    parts = list(detect(predictors, images, ids, params.detect))
    scorer = Scorer(images, pl.read_parquet(artifacts.SCORED_BOXES), ids, "box")
    found = {key: scorer.score(pl.concat(part[key] for part in parts).lazy()) for key in predictors}
    return {key: fmean(found[twin[key]]["AP50"]) for key in banks}


def main(
    draws: Annotated[int, typer.Option(min=2, help="Draws of examples.")] = 3,
    descriptions: Annotated[Path | None, typer.Option(help="Other descriptions to compare.")] = None,
) -> None:
    params = load_params()
    run = params.detector.kind, params.regions.network, params.data.dataset
    if run != ("frozen", DETR, "coco-mini") or params.data.transfer:
        raise VocalError(f"the ablations need a run of: vocal profile coco-mini -S regions.model={DETR}")
    vocabulary, said = load_vocabulary(artifacts.VOCABULARY), Embeddings.load(artifacts.EMBEDDINGS)
    encoder = build_encoder(params.encoder, Runtime(params.precision), cached=True)
    files = {"wrong senses": _WRONG_SENSES} | ({descriptions.stem: descriptions} if descriptions else {})
    rewritten = {
        key: described_by(path, encoder, vocabulary, params.describe.count) for key, path in files.items()
    }
    rows: list[dict[str, Any]] = []
    banks = {}
    for seed in range(params.seed, params.seed + draws):
        split = prepare_data(params.data.model_copy(update={"examples_per_class": MOST_EXAMPLES}), seed)
        examples = examples_by_class(split.images, split.examples, len(vocabulary), seed)
        shown = with_examples(said, encoder, examples, params.embed.augmentations)
        for variant in progress(list(variants(shown, rewritten, params)), "Aligning"):
            bank = bank_of(variant, vocabulary)
            for name in variant.classifiers:
                banks[str(len(rows))] = replace(bank, classifiers={"multimodal": bank.classifiers[name]})
                labels = {"topic": variant.topic, "setting": variant.setting, "classifier": name}
                rows.append(labels | {"seed": seed, "wrong_weight": wrong_weight(bank)})
    scores = pl.Series(list(accuracies(banks, params, len(vocabulary)).values()))
    write_report(pl.DataFrame(rows, infer_schema_length=None).with_columns(AP50=scores), Path("reports"))


if __name__ == "__main__":
    exit_on_error(lambda: typer.run(main))
