"""What `frozen` needs, and how it trains and loads."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vocal.detectors.detectron.availability import require_detectron2
from vocal.detectors.kinds import Kind, RegionFiles, Trained
from vocal.params import Params
from vocal.support.checks import Check
from vocal.support.errors import VocalError
from vocal.support.pretrained import require_model

if TYPE_CHECKING:
    from vocal.bank.bank import Template
    from vocal.detectors.protocol import Engine
    from vocal.detectors.training_data import TrainingData


class FrozenKind(Kind):
    stored_as = "frozen detector"

    def faults(self, params: Params) -> Iterator[Check]:
        yield partial(require_model, "regions.model", params.regions.model)
        if params.regions.centernet2:
            yield partial(require_detectron2, "regions.centernet2")
            yield partial(_require_proposal_source, params.regions.centernet2, params.regions.box_head_steps)

    def setting(self, params: Params) -> str:
        return (
            f"{super().setting(params)} Its proposals come from a DETR that was trained on all 80 "
            'COCO classes, so "novel" means novel to the classifier alone.'
        )

    def train_boxes(self, params: Params, images: Path, boxes: Path, out: Path) -> None:
        from vocal.detectors.frozen.detr.train_box_head import box_head_for

        box_head_for(params, images, boxes).save(out)

    def find_regions(self, params: Params, files: RegionFiles) -> "dict[int, Template]":
        from vocal.detectors.frozen.detr.extract import find_regions

        return find_regions(params, files)

    def stored_sights(self, path: Path) -> Mapping[int, Any]:
        from vocal.detectors.frozen.features import load_features

        return load_features(path)

    def train(self, params: Params, data: "TrainingData") -> Trained:
        from vocal.detectors.frozen.train import train_detector

        return train_detector(params, data)

    def load(self, checkpoint: Path, params: Params | None) -> "Engine":
        from vocal.detectors.frozen.detr.engine import DetrEngine
        from vocal.detectors.frozen.head import Head

        return DetrEngine(Head.load(checkpoint), (params or Params()).precision)


def _require_proposal_source(path: Path, box_head_steps: int) -> None:
    if not path.is_file():
        raise VocalError(f"regions.centernet2: {path} is not a file")
    if path.resolve().is_relative_to(Path("data").resolve()):
        raise VocalError(f"regions.centernet2: this run would overwrite {path}; copy it out of data/ first")
    if box_head_steps:
        raise VocalError("regions.centernet2 replaces the box head; set regions.box_head_steps to 0")


KIND = FrozenKind()
