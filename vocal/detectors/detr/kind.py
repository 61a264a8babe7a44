"""What `frozen` needs on DETR, and how it trains and loads."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vocal.detectors.cosine.base import FrozenKind
from vocal.detectors.kinds import RegionFiles, Trained
from vocal.params import DETR, EncoderParams, Params, RegionParams
from vocal.support.checks import Check
from vocal.support.errors import VocalError
from vocal.support.extras import require_detectron2
from vocal.support.pretrained import require_model

if TYPE_CHECKING:
    from vocal.bank.extend import FitHeads
    from vocal.detectors.model import Model
    from vocal.detectors.training_data import TrainingData
    from vocal.support.runtime import Runtime


class DetrKind(FrozenKind):
    boxes, source = None, "a DETR"

    def faults(self, params: Params) -> Iterator[Check]:
        yield from super().faults(params)
        if params.regions.centernet2:
            yield partial(require_detectron2, "regions.centernet2")
            yield partial(_require_proposal_source, params.regions.centernet2, params.regions.box_head_steps)

    def train_boxes(self, params: Params, images: Path, boxes: Path, out: Path) -> None:
        from vocal.detectors.detr.train_box_head import box_head_for

        box_head_for(params, images, boxes).save(out)

    def find_regions(self, params: Params, files: RegionFiles) -> None:
        from vocal.detectors.detr.pipeline import find_regions

        find_regions(params, files)

    def head_fitter(self, support: Path, params: Params) -> "FitHeads":
        from vocal.detectors.detr.pipeline import head_fitter

        return head_fitter(support)

    def train(self, params: Params, data: "TrainingData") -> Trained:
        from vocal.detectors.detr.pipeline import train

        return train(params, data)

    def load(self, checkpoint: Path, params: Params | None, runtime: "Runtime") -> "Model":
        from vocal.detectors.cosine.scorer import CosineScorer
        from vocal.detectors.detr.model import DetrModel

        return DetrModel(CosineScorer.load(checkpoint), runtime)

    def shipped(self, encoder: EncoderParams, regions: RegionParams, runtime: "Runtime") -> "Model":
        from vocal.detectors.cosine import scorer

        if regions.model != DETR:
            require_model("the model", regions.model)
            raise VocalError(
                f"the model cannot be {regions.model!r}; it accepts an OWL-ViT, an OWLv2 or {DETR}"
            )
        return self.load(scorer.CALIBRATION, None, runtime)


def _require_proposal_source(path: Path, box_head_steps: int) -> None:
    if not path.is_file():
        raise VocalError(f"regions.centernet2: {path} is not a file")
    if path.resolve().is_relative_to(Path("data").resolve()):
        raise VocalError(f"regions.centernet2: this run would overwrite {path}; copy it out of data/ first")
    if box_head_steps:
        raise VocalError("regions.centernet2 replaces the box head; set regions.box_head_steps to 0")


KIND = DetrKind()
