"""Propose and embed the regions of each photo for `frozen`. They depend on no classifier."""

import polars as pl

from stages import artifacts
from vocal.bank.bank import save_templates
from vocal.classes import load_vocabulary
from vocal.detectors.frozen.box_head import BoxHead
from vocal.detectors.frozen.extract import class_templates, scored_features, training_features
from vocal.detectors.frozen.features import save_features
from vocal.detectors.frozen.proposals import Proposer
from vocal.encoders.build import build_encoder
from vocal.formats.datasets.split import draw_training_photos
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.runtime import limit_kernel_caches


def main() -> None:
    params = load_params()
    templates, training, scored = {}, {}, {}
    if params.detector.kind == "frozen":
        limit_kernel_caches()
        images, vocabulary = pl.read_parquet(artifacts.IMAGES), load_vocabulary(artifacts.CLASSES)
        proposer = Proposer(params.regions, params.precision, BoxHead.load(artifacts.BOX_HEAD))
        encoder = build_encoder(params.encoder, params.precision)
        templates = class_templates(images, pl.read_parquet(artifacts.EXAMPLES), proposer)
        # Scored first: where a photo is both, its one pass then serves training too.
        scored = scored_features(images.filter("scored"), proposer, encoder, vocabulary, templates)
        photos = draw_training_photos(images, params.regions.training_photos, params.seed)
        training = training_features(photos, proposer, encoder)
    save_templates(artifacts.TEMPLATES, templates)
    save_features(artifacts.TRAINING_REGIONS, training)
    save_features(artifacts.SCORED_REGIONS, scored)


if __name__ == "__main__":
    exit_on_error(main)
