"""What `frozen` needs, and how it trains and loads."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vocal.detectors.detectron.availability import require_detectron2
from vocal.detectors.kinds import Kind, RegionFiles, Trained
from vocal.params import DETR, OWL_VIT, Params, RegionParams
from vocal.support.checks import Check
from vocal.support.errors import VocalError
from vocal.support.pretrained import model_type, require_model

if TYPE_CHECKING:
    from vocal.bank.embed import Wording
    from vocal.bank.lesson import Lesson
    from vocal.detectors.protocol import Engine
    from vocal.detectors.training_data import TrainingData
    from vocal.encoders.protocol import TextEncoder

_OWL_TYPES = ("owlvit", "owlv2")


class FrozenKind(Kind):
    stored_as = "frozen detector"

    def faults(self, params: Params) -> Iterator[Check]:
        yield partial(require_model, "regions.model", params.regions.network)
        if params.regions.needs_detr and uses_owl(params.regions):
            yield _refuse_detr_keys
        if params.regions.centernet2:
            yield partial(require_detectron2, "regions.centernet2")
            yield partial(_require_proposal_source, params.regions.centernet2, params.regions.box_head_steps)

    def setting(self, params: Params) -> str:
        source = "OWL-ViT, whose training data" if uses_owl(params.regions) else "a DETR whose training data"
        return (
            f"{super().setting(params)} Its boxes come from {source} has COCO's classes, "
            'so "novel" means novel to the classifier alone.'
        )

    def encoder(self, params: Params) -> "TextEncoder":
        if not uses_owl(params.regions):
            return super().encoder(params)
        from vocal.detectors.frozen.owl.eyes import Eyes

        return Eyes(params.encoder, params.regions, params.precision).encoder

    def wording(self, params: Params) -> "Wording":
        if not uses_owl(params.regions):
            return super().wording(params)
        from vocal.detectors.frozen.owl.eyes import Eyes

        return Eyes(params.encoder, params.regions, params.precision).wording

    def train_boxes(self, params: Params, images: Path, boxes: Path, out: Path) -> None:
        if uses_owl(params.regions):
            return super().train_boxes(params, images, boxes, out)
        from vocal.detectors.frozen.detr.train_box_head import box_head_for

        box_head_for(params, images, boxes).save(out)

    def find_regions(self, params: Params, files: RegionFiles) -> None:
        if uses_owl(params.regions):
            from vocal.detectors.frozen.owl.extract import find_regions
        else:
            from vocal.detectors.frozen.detr.extract import find_regions
        find_regions(params, files)

    def lesson(self, path: Path) -> "Lesson":
        from vocal.detectors.frozen.owl.lesson import KIND, OwlLesson
        from vocal.support.tensor_files import kind_of

        return OwlLesson.load(path) if kind_of(path) == KIND else super().lesson(path)

    def stored_sights(self, path: Path) -> Mapping[int, Any]:
        from vocal.detectors.frozen.features import load_features

        return load_features(path)

    def train(self, params: Params, data: "TrainingData") -> Trained:
        from vocal.detectors.frozen.train import train_detector

        if not uses_owl(params.regions):
            return train_detector(params, data)
        from vocal.detectors.frozen.owl.lesson import OwlLesson

        return train_detector(params, data, OwlLesson.load(data.lesson).head)

    def load(self, checkpoint: Path, params: Params | None) -> "Engine":
        from vocal.detectors.frozen.engines import engine_in

        return engine_in(checkpoint, (params or Params()).precision)


def uses_owl(params: RegionParams) -> bool:
    return params.network == OWL_VIT or (params.network != DETR and model_type(params.network) in _OWL_TYPES)


def _refuse_detr_keys() -> None:
    raise VocalError(
        "regions.box_head_steps and regions.centernet2 add to DETR's boxes; set regions.model to auto"
    )


def _require_proposal_source(path: Path, box_head_steps: int) -> None:
    if not path.is_file():
        raise VocalError(f"regions.centernet2: {path} is not a file")
    if path.resolve().is_relative_to(Path("data").resolve()):
        raise VocalError(f"regions.centernet2: this run would overwrite {path}; copy it out of data/ first")
    if box_head_steps:
        raise VocalError("regions.centernet2 replaces the box head; set regions.box_head_steps to 0")


KIND = FrozenKind()
