"""What the kinds on frozen networks have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vocal.detectors.kinds import Kind
from vocal.params import EncoderParams, Params, RegionParams
from vocal.support.checks import Check
from vocal.support.pretrained import require_model

if TYPE_CHECKING:
    from vocal.detectors.model import Model
    from vocal.support.runtime import Runtime


class FrozenKind(Kind):
    stored_as = "frozen detector"
    boxes: str | None  # what its checkpoints state under `networks`
    source: str  # of its proposals, for a reader

    @abstractmethod
    def shipped(self, encoder: EncoderParams, regions: RegionParams, runtime: "Runtime") -> "Model":
        """The model that needs no checkpoint."""

    def faults(self, params: Params) -> Iterator[Check]:
        yield partial(require_model, "regions.model", params.regions.network)

    def setting(self, params: Params) -> str:
        return (
            f"{super().setting(params)} Its boxes come from {self.source} whose training data has COCO's "
            'classes, so "novel" means novel to the classifier alone.'
        )

    def recognises(self, checkpoint: Path, stated: str | None) -> bool:
        from vocal.detectors.cosine.scorer import CosineScorer

        return stated == self.stored_as and CosineScorer.load(checkpoint).networks.get("boxes") == self.boxes
