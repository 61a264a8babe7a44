"""One experiment of a study: the stages from `align` to `report`, in this process."""

import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl
import torch
from PIL import Image

from benchmarks.findings.inputs import Inputs
from vocal.bank.align import BankBuilder
from vocal.bank.bank import Bank
from vocal.bank.embeddings import Embeddings
from vocal.classes import class_ids
from vocal.detectors.cosine.targets import training_photos
from vocal.detectors.cosine.train import train_scorer
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.detr.model import DetrFeatures, DetrModel
from vocal.detectors.selection import select
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.tables import DETECTIONS
from vocal.formats.lazy_photo import Photo
from vocal.language.mentions import find_mentions, synonym_shares
from vocal.language.synonyms import HELD_OUT, NAMES, synonym_wordings
from vocal.params import Params
from vocal.project.studies.experiments import Result
from vocal.report.metrics import accuracy_metrics, class_metrics, with_classes
from vocal.support.runtime import Runtime
from vocal.support.seeds import seed_for


def changed(params: Params, values: Mapping[str, Any]) -> Params:
    """As `dvc exp run -S key=value` would."""
    document = params.model_dump()
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (document[section] if section else document)[name] = value
    return Params.model_validate(document)


def run(inputs: Inputs, params: Params) -> Result:
    """It scores the classifier that it trains with."""
    split, vocabulary, name = inputs.split, inputs.vocabulary, params.detector.classifier
    embeddings, examples = _drawn(inputs, params)
    builder = BankBuilder(vocabulary, embeddings, inputs.aggregator)
    named, enriched = (builder.build(params.alpha, params.align, enriched=each) for each in (False, True))
    banks: dict[str, Bank] = {NAMES: named} | {
        wording: builder.build(params.alpha, params.align, words)
        for wording, words in synonym_wordings(vocabulary, params.synonyms.sets, params.seed).items()
        if not wording.startswith(HELD_OUT)
    }

    pivot, base = pl.col("pivot"), class_ids(vocabulary, group="base")
    captions = inputs.captions.filter(pivot.is_null() | pivot.is_in(params.backtranslate.pivots))
    mentions = find_mentions(captions, vocabulary)
    photos = training_photos(inputs.training, split.training_boxes, examples, mentions, vocabulary)
    curriculum = Curriculum.of(params, name, named, enriched, vocabulary, embeddings, base)
    trained, _ = train_scorer(photos, curriculum, base, embeddings, params.frozen, params.training_seed)
    trained.networks = params.model_dump(mode="json", include={"encoder", "regions"})

    images, ids = split.images.filter("scored"), list(range(len(vocabulary)))
    model, scorer = (
        DetrModel(trained, Runtime(params.precision)),
        Scorer(images, split.scored_boxes, ids, "box"),
    )
    class_ap = pl.concat(
        scorer.score(_detections(model, bank, name, inputs, params.detect.max_detections)).with_columns(
            classifier=pl.lit(name), wording=pl.lit(wording), shape=pl.lit("box")
        )
        for wording, bank in banks.items()
    )
    table = with_classes(class_ap, vocabulary, {wording: bank.names for wording, bank in banks.items()})
    shares = {"backtranslation": {"synonym_share": synonym_shares(mentions, vocabulary)}}
    return Result(accuracy_metrics(table, vocabulary, [name]) | shares, class_metrics(table, [name]))


def _detections(model: DetrModel, bank: Bank, classifier: str, inputs: Inputs, limit: int) -> pl.LazyFrame:
    """Among the stored proposals of the scored photos, which no row changes."""
    head, rows = model.prepare(replace(bank, classifiers={"multimodal": bank.classifiers[classifier]})), []
    for image_id, stored in inputs.scored.items():
        features = DetrFeatures(
            **vars(stored), windows=torch.empty(0, 6), overlaps=torch.empty(0, len(stored.boxes))
        )
        instances = model.predict(features, head, Photo(Image.Image))  # DETR's scores need no pixels
        kept, classes, scores = select(instances, head, model.info.score_floor, limit, True)
        found = zip(
            classes.tolist(),
            scores.tolist(),
            instances.boxes[kept].tolist(),
            strict=True,
        )
        rows += [(image_id, class_id, score, *box, None) for class_id, score, box in found]
    return pl.LazyFrame(rows, DETECTIONS, orient="row")


def _drawn(inputs: Inputs, params: Params) -> tuple[Embeddings, pl.DataFrame]:
    """Each repeat takes its examples from the embedded ones in another order, so more extend fewer."""
    shown, views, sources, tables = inputs.embeddings, [], [], []
    for class_id, held in enumerate(shown.examples):
        rng = random.Random(seed_for(params.training_seed, "order", class_id))
        rows = rng.sample(range(len(held)), len(held))[: params.data.examples_per_class]
        views.append(held[rows])
        sources.append([shown.example_sources[class_id][row] for row in rows])
        tables.append(inputs.split.examples.filter(class_id=class_id)[rows])
    return replace(shown, examples=views, example_sources=sources), pl.concat(tables)
