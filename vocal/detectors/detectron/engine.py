"""What the engines on detectron2 have in common."""

from typing import Any

from torch import Tensor

from vocal.bank.bank import Classifier
from vocal.detectors.plain import PlainEngine
from vocal.encoders.build import build_encoder
from vocal.encoders.identity import params_of_identity
from vocal.encoders.protocol import Encoder
from vocal.params import EncoderParams, Precision
from vocal.support.loading import loaded_once
from vocal.support.runtime import backbone_dtype, best_device, limit_kernel_caches


class DetectronEngine(PlainEngine):
    """One network gives the regions, so a look at a photo is already all of them."""

    threshold = 0.5
    centres = None

    def __init__(self, identity: str, precision: Precision) -> None:
        limit_kernel_caches()
        self.identity, self._precision, self.key = identity, precision, str(backbone_dtype(precision))

    @property
    def encoder_params(self) -> EncoderParams:
        return params_of_identity(self.identity)

    @loaded_once
    def encoder(self) -> Encoder:
        return build_encoder(self.encoder_params, self._precision)

    def prepare(self, classifier: Classifier) -> Tensor:
        return classifier.weights.T.to(best_device())

    def regions(self, sight: Any) -> Any:
        return sight
