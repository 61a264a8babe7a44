"""What `baron` needs, and how it trains and loads."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from vocal.classes import class_ids
from vocal.detectors.detectron.needs import DetectronKind, require_weights
from vocal.detectors.kinds import Trained
from vocal.language.prompts import vild_prompts
from vocal.params import Params
from vocal.support.checks import Check
from vocal.support.errors import VocalError

if TYPE_CHECKING:
    from vocal.bank.embed import Wording
    from vocal.detectors.model import Model
    from vocal.detectors.training_data import TrainingData
    from vocal.encoders.word_reader import WordReader
    from vocal.support.runtime import Runtime


class BaronKind(DetectronKind):
    uses_pictures = False  # its space has none

    def batches_per_step(self, params: Params) -> int:
        return params.baron.batches_per_step

    def training_photos(self, params: Params) -> int:
        return 2 * params.baron.steps * params.baron.batches_per_step * params.baron.photos_per_batch

    def faults(self, params: Params) -> Iterator[Check]:
        yield from super().faults(params)
        if params.baron.backbone_weights:
            yield partial(require_weights, "baron.backbone_weights", params.baron.backbone_weights)

    def encoder(self, params: Params) -> "WordReader":
        from vocal.encoders.word_reader import WordReader

        return WordReader(params.encoder, params.precision, params.baron.siglip_padding)

    def wording(self, params: Params) -> "Wording":
        from vocal.bank.embed import Wording

        return Wording(vild_prompts)

    def train(self, params: Params, data: "TrainingData") -> Trained:
        from vocal.detectors.detectron.baron.batches import captioned_images
        from vocal.detectors.detectron.baron.train import train_baron

        images, base_ids = pl.read_parquet(data.images), class_ids(data.vocabulary, group="base")
        model, losses = train_baron(
            images,
            pl.read_parquet(data.boxes),
            captioned_images(images, pl.read_parquet(data.captions), pl.read_parquet(data.mentions)),
            data.curriculum(params, base_ids),
            base_ids,
            self.encoder(params),
            params,
        )
        return Trained(model.save, losses)

    def load(self, checkpoint: Path, params: Params | None, runtime: "Runtime") -> "Model":
        if params is None:
            raise VocalError(f"{checkpoint}: a baron detector, which only the pipeline can run")
        from vocal.detectors.detectron.baron.detector import BaronModel
        from vocal.detectors.detectron.baron.model import Baron

        return BaronModel(Baron.load(checkpoint), self.encoder(params), params.baron, runtime)


KIND = BaronKind()
