"""Propose and embed the regions of each photo for `frozen`. They depend on no classifier."""

import polars as pl

from stages import artifacts
from vocal.datasets.split import draw_training_photos
from vocal.detectors.frozen.extract import extract_features
from vocal.detectors.frozen.features import save_features
from vocal.detectors.frozen.proposals import DetrProposals
from vocal.encoders.build import build_encoder
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error


def main() -> None:
    params = load_params()
    training, scored = {}, {}
    if params.detector.kind == "frozen":
        images = pl.read_parquet(artifacts.IMAGES)
        networks = (
            DetrProposals(params.regions, params.precision),
            build_encoder(params.encoder, params.precision),
        )
        photos = draw_training_photos(images, params.regions.training_photos, params.seed)
        training = extract_features(photos, *networks, "Training photos")
        scored = extract_features(images.filter("scored"), *networks, "Scored photos")
    save_features(artifacts.TRAINING_REGIONS, training)
    save_features(artifacts.SCORED_REGIONS, scored)


if __name__ == "__main__":
    exit_on_error(main)
