"""Train the detector on base classes. The scored boxes are not among its inputs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
from torch import distributed

from stages import artifacts
from vocal.bank.bank import Bank
from vocal.bank.embeddings import Embeddings
from vocal.classes import class_ids, load_vocabulary
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.frozen.box_head import BoxHead
from vocal.detectors.frozen.features import load_features
from vocal.detectors.frozen.targets import training_photos
from vocal.detectors.frozen.train import train_head
from vocal.params import Params
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_json

_LOSSES = artifacts.PLOTS / "detector_loss.json"


def curriculum_for(params: Params, ids: list[int]) -> Curriculum:
    banks = Bank.load(artifacts.BANK), Bank.load(artifacts.ENRICHED_BANK)
    vocabulary, embeddings = load_vocabulary(artifacts.VOCABULARY), Embeddings.load(artifacts.EMBEDDINGS)
    return Curriculum.of(params, *banks, vocabulary, embeddings, ids)


def store(save: Callable[[Path], None], history: list[dict[str, float]]) -> None:
    if not distributed.is_initialized() or distributed.get_rank() == 0:
        save(artifacts.DETECTOR)
        write_json(_LOSSES, history)


def frozen(params: Params) -> None:
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    base_ids = class_ids(vocabulary, group="base")
    photos = training_photos(
        load_features(artifacts.TRAINING_REGIONS),
        pl.read_parquet(artifacts.TRAINING_BOXES),
        pl.read_parquet(artifacts.EXAMPLES),
        pl.read_parquet(artifacts.MENTIONS),
        vocabulary,
    )
    curriculum, embeddings = curriculum_for(params, base_ids), Embeddings.load(artifacts.EMBEDDINGS)
    head, history = train_head(photos, curriculum, base_ids, embeddings, params.frozen, params.training_seed)
    head.networks = params.model_dump(mode="json", include={"encoder", "regions"})
    if params.regions.box_head_steps:
        head.box_head = BoxHead.load(artifacts.BOX_HEAD).packed()
    store(head.save, history)


def centernet2(params: Params) -> None:
    from vocal.detectors.detectron.centernet2.train import train_centernet2

    images, boxes = pl.read_parquet(artifacts.IMAGES), pl.read_parquet(artifacts.TRAINING_BOXES)
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    curriculum = curriculum_for(params, class_ids(vocabulary, dataset=vocabulary[0].dataset))
    checkpoint, history = train_centernet2(vocabulary, images, boxes, curriculum, params)
    store(checkpoint.save, history)


def baron(params: Params) -> None:
    from vocal.detectors.detectron.baron.batches import captioned_images
    from vocal.detectors.detectron.baron.train import train_baron
    from vocal.encoders.word_reader import WordReader

    images, boxes = pl.read_parquet(artifacts.IMAGES), pl.read_parquet(artifacts.TRAINING_BOXES)
    captions, mentions = pl.read_parquet(artifacts.ALL_CAPTIONS), pl.read_parquet(artifacts.MENTIONS)
    base_ids = class_ids(load_vocabulary(artifacts.VOCABULARY), group="base")
    model, history = train_baron(
        images,
        boxes,
        captioned_images(images, captions, mentions),
        curriculum_for(params, base_ids),
        base_ids,
        WordReader(params.encoder, params.precision, params.baron.siglip_padding),
        params,
    )
    store(model.save, history)


def main() -> None:
    params = load_params()
    if params.detector.kind == "frozen":
        frozen(params)
    else:
        from vocal.detectors.detectron.launch import launch

        worker = {"centernet2": centernet2, "baron": baron}[params.detector.kind]
        launch(partial(worker, params), params.launch)


if __name__ == "__main__":
    exit_on_error(main)
