"""Train the detector on base classes. The scored boxes are not among its inputs."""

import polars as pl

from stages import artifacts
from vocal.classifiers.bank import Bank
from vocal.classifiers.embeddings import Embeddings
from vocal.detectors.frozen.features import load_features
from vocal.detectors.frozen.targets import training_photos
from vocal.detectors.frozen.train import train_head
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_json
from vocal.vocabulary import class_ids, load_vocabulary


def main() -> None:
    params = load_params()
    base_ids = class_ids(load_vocabulary(artifacts.VOCABULARY), group="base")
    photos = training_photos(
        load_features(artifacts.TRAINING_REGIONS),
        pl.read_parquet(artifacts.TRAINING_BOXES),
        pl.read_parquet(artifacts.EXAMPLES),
        pl.read_parquet(artifacts.MENTIONS),
        base_ids,
    )
    classifier = Bank.load(artifacts.BANK).classifiers[params.detector.classifier]
    embeddings = Embeddings.load(artifacts.EMBEDDINGS)
    head, history = train_head(photos, classifier, base_ids, embeddings, params.frozen, params.seed)
    head.save(artifacts.DETECTOR)
    write_json(artifacts.PLOTS / "detector_loss.json", history.to_dicts())


if __name__ == "__main__":
    exit_on_error(main)
