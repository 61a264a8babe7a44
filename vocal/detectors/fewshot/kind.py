"""What `frozen` needs on OWL-ViT, and how it trains and loads."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from vocal.detectors.cosine.base import FrozenKind
from vocal.detectors.kinds import RegionFiles, Trained
from vocal.params import EncoderParams, Params, RegionParams
from vocal.support.checks import Check
from vocal.support.errors import VocalError
from vocal.support.pretrained import require_model

if TYPE_CHECKING:
    from vocal.bank.embed import Wording
    from vocal.bank.extend import FitHeads
    from vocal.detectors.model import Model
    from vocal.detectors.training_data import TrainingData
    from vocal.encoders.protocol import TextEncoder
    from vocal.support.runtime import Runtime


class FewShotKind(FrozenKind):
    boxes, source = "owl", "OWL-ViT,"

    def faults(self, params: Params) -> Iterator[Check]:
        yield from super().faults(params)
        if params.regions.needs_detr:
            yield _refuse_detr_keys

    def encoder(self, params: Params) -> "TextEncoder":
        from vocal.detectors.fewshot.pipeline import networks_for

        return networks_for(params).encoder

    def wording(self, params: Params) -> "Wording":
        from vocal.detectors.fewshot.pipeline import networks_for

        return networks_for(params).wording

    def find_regions(self, params: Params, files: RegionFiles) -> None:
        from vocal.detectors.fewshot.pipeline import find_regions

        find_regions(params, files)

    def head_fitter(self, support: Path, params: Params) -> "FitHeads":
        from vocal.detectors.fewshot.fitting.fit_bank import HeadFitter

        fitter = HeadFitter.load(support)
        return fitter if params.align.fitted_head else fitter.without_samples()

    def heads(self, params: Params) -> str:
        if not params.align.fitted_head:
            return "No classifier has a fitted head."
        return (
            "Those with examples (`multimodal`, `equal_weights` and the three `vision` ones) each have a "
            "head that is fitted on them. Those from words alone have none."
        )

    def train(self, params: Params, data: "TrainingData") -> Trained:
        from vocal.detectors.fewshot.pipeline import train

        return train(params, data)

    def load(self, checkpoint: Path, params: Params | None, runtime: "Runtime") -> "Model":
        from vocal.detectors.cosine.scorer import CosineScorer
        from vocal.detectors.fewshot.model import FewShotModel

        return FewShotModel(CosineScorer.load(checkpoint), runtime)

    def shipped(self, encoder: EncoderParams, regions: RegionParams, runtime: "Runtime") -> "Model":
        from vocal.detectors.cosine import scorer
        from vocal.detectors.fewshot.model import FewShotModel
        from vocal.detectors.fewshot.scoring import untrained_scorer

        require_model("the model", regions.model)
        rivals = scorer.CosineScorer.load(scorer.CALIBRATION)
        return FewShotModel(untrained_scorer(rivals, encoder, regions), runtime)


def _refuse_detr_keys() -> None:
    raise VocalError(
        "regions.box_head_steps and regions.centernet2 add to DETR's boxes; set regions.model to auto"
    )


KIND = FewShotKind()
