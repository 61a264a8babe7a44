"""Train the detector on base classes. The scored boxes are not among its inputs."""

from functools import partial

import polars as pl

from stages import artifacts
from vocal.classifiers.bank import Bank
from vocal.classifiers.embeddings import Embeddings
from vocal.detectors.frozen.features import load_features
from vocal.detectors.frozen.targets import training_photos
from vocal.detectors.frozen.train import train_head
from vocal.params import Params
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_json
from vocal.vocabulary import class_ids, load_vocabulary

_LOSSES = artifacts.PLOTS / "detector_loss.json"


def train_frozen(params: Params) -> None:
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
    write_json(_LOSSES, history.to_dicts())


def train_on_detectron2(params: Params) -> None:
    from detectron2.utils import comm

    from vocal.detectors.centernet2.train import train_centernet2

    images, boxes = pl.read_parquet(artifacts.IMAGES), pl.read_parquet(artifacts.TRAINING_BOXES)
    vocabulary, bank = load_vocabulary(artifacts.VOCABULARY), Bank.load(artifacts.BANK)
    checkpoint, history = train_centernet2(vocabulary, images, boxes, bank, params)
    if comm.is_main_process():
        checkpoint.save(artifacts.DETECTOR)
        write_json(_LOSSES, history)


def main() -> None:
    params = load_params()
    if params.detector.kind == "frozen":
        train_frozen(params)
    else:
        from vocal.detectors.rcnn.launch import launch

        launch(partial(train_on_detectron2, params), params.launch)


if __name__ == "__main__":
    exit_on_error(main)
