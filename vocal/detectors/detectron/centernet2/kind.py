"""What `centernet2` needs, and how it trains and loads."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from vocal.classes import class_ids
from vocal.detectors.detectron.centernet2.releases import saw_imagenet
from vocal.detectors.detectron.needs import DetectronKind, require_weights
from vocal.detectors.kinds import Propose, Trained
from vocal.formats.datasets.download import resolve_folder
from vocal.formats.datasets.image_folder import class_folders
from vocal.params import Params
from vocal.support.checks import Check, under
from vocal.support.extras import require_detectron2

if TYPE_CHECKING:
    from vocal.detectors.model import Model
    from vocal.detectors.training_data import TrainingData
    from vocal.support.runtime import Runtime


class CenterNet2Kind(DetectronKind):
    def batches_per_step(self, params: Params) -> int:
        return params.centernet2.batches_per_step

    def training_photos(self, params: Params) -> int:
        settings = params.centernet2
        steps = settings.steps + settings.image_label_steps * settings.uses_image_labels
        return steps * settings.batches_per_step * settings.photos_per_batch

    def uses_image_labels(self, params: Params) -> bool:
        return params.centernet2.uses_image_labels

    def saw_imagenet(self, params: Params) -> bool | None:
        settings = params.centernet2
        before = saw_imagenet(settings.weights) if settings.weights else False
        return settings.uses_image_labels or before

    def faults(self, params: Params) -> Iterator[Check]:
        yield from super().faults(params)
        settings = params.centernet2
        if settings.weights:
            yield partial(require_weights, "centernet2.weights", settings.weights)
        elif settings.backbone_weights:
            yield partial(require_weights, "centernet2.backbone_weights", settings.backbone_weights)
        if settings.image_label_folder and settings.image_label_steps:
            yield under(
                "centernet2.image_label_folder", class_folders, resolve_folder(settings.image_label_folder)
            )

    def setting(self, params: Params) -> str:
        if self.training_photos(params):
            return super().setting(params)
        return (
            "The detector was not trained here: its weights decide which classes it has seen. All "
            "classifiers are swapped in at test time but `released`, which is the checkpoint's own."
        )

    def train(self, params: Params, data: "TrainingData") -> Trained:
        from vocal.detectors.detectron.centernet2.train import train_centernet2

        images, boxes, vocabulary = pl.read_parquet(data.images), pl.read_parquet(data.boxes), data.vocabulary
        curriculum = data.curriculum(params, class_ids(vocabulary, dataset=vocabulary[0].dataset))
        checkpoint, losses = train_centernet2(vocabulary, images, boxes, curriculum, params)
        return Trained(checkpoint.save, losses)

    def load(self, checkpoint: Path, params: Params | None, runtime: "Runtime") -> "Model":
        require_detectron2(f"{checkpoint} is a centernet2 detector, which")
        from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
        from vocal.detectors.detectron.centernet2.detector import CenterNet2Model

        params = params or Params()
        return CenterNet2Model(Checkpoint.load(checkpoint), params.centernet2, runtime)

    def proposals(self, checkpoint: Path, image_size: int, runtime: "Runtime") -> Propose:
        require_detectron2("regions.centernet2")
        from vocal.detectors.detectron.centernet2.proposal_source import CenterNet2Source

        return CenterNet2Source(checkpoint, image_size, runtime).propose

    def recognises(self, checkpoint: Path, stated: str | None) -> bool:
        from vocal.detectors.detectron.weights import read_weights

        if stated:
            return stated == self.stored_as
        return any(key.endswith("cls_score.zs_weight") for key in read_weights(checkpoint))


KIND = CenterNet2Kind()
