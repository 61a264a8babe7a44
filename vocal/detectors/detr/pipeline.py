"""The pipeline's stages on DETR."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from vocal.bank.bank import Template
from vocal.bank.extend import FitHeads
from vocal.classes import load_vocabulary
from vocal.detectors.cosine.features import Proposals, save_features
from vocal.detectors.cosine.train import train_detector
from vocal.detectors.detr.box_head import BoxHead
from vocal.detectors.detr.model import class_templates
from vocal.detectors.detr.proposals import Proposer
from vocal.detectors.kinds import RegionFiles, Trained
from vocal.detectors.training_data import TrainingData
from vocal.encoders.build import build_encoder
from vocal.formats.datasets.examples import examples_by_class
from vocal.formats.datasets.split import draw_training_photos
from vocal.formats.datasets.tables import photo_of
from vocal.params import Params
from vocal.support.progress import progress
from vocal.support.runtime import Runtime, limit_kernel_caches
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "templates file", 1


def find_regions(params: Params, files: RegionFiles) -> None:
    """Training gets DETR's boxes alone: on the others, an unlabelled object would count as background."""
    limit_kernel_caches()
    images, classes, runtime = (
        pl.read_parquet(files.images),
        load_vocabulary(files.classes),
        Runtime(params.precision),
    )
    proposer = Proposer(params.regions, runtime, BoxHead.load(files.box_head))
    examples = examples_by_class(images, pl.read_parquet(files.examples), len(classes), params.seed)
    templates = {class_id: vars(found) for class_id, found in class_templates(examples, proposer).items()}
    save_tensors(files.support, _KIND, _VERSION, {"templates": templates})
    encoder, features = build_encoder(params.encoder, runtime, cached=True), {}
    drawn = draw_training_photos(images, params.regions.training_photos, params.seed)
    for row in progress(drawn.rows(named=True), "Training photos"):
        boxes, objectness = proposer.cached_boxes(proposer.start(photo := photo_of(row)))
        embeddings = encoder.embed_regions(photo, boxes, encoder.encode([photo])[0]).half()
        features[row["image_id"]] = Proposals(boxes, objectness.clone(), embeddings)
    save_features(files.training, features)


def head_fitter(support: Path) -> FitHeads:
    stored = load_tensors(support, _KIND, _VERSION)["templates"]
    return partial(replace, templates={class_id: Template(**parts) for class_id, parts in stored.items()})


def train(params: Params, data: TrainingData) -> Trained:
    scorer, losses = train_detector(params, data)
    scorer.networks = params.model_dump(mode="json", include={"encoder", "regions"})
    if params.regions.box_head_steps:
        scorer.box_head = BoxHead.load(data.box_head).packed()
    return Trained(scorer.save, losses)
