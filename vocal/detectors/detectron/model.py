"""What the models on detectron2 have in common."""

from functools import cache
from typing import Any

from vocal.bank.build import EmbeddingSpace
from vocal.detectors.model import ModelInfo
from vocal.encoders.build import build_encoder
from vocal.encoders.identity import params_of_identity
from vocal.support.runtime import Runtime, backbone_dtype, limit_kernel_caches


def placed_for_inference(network: Any, identity: str, runtime: Runtime, **facts: Any) -> ModelInfo:
    """Moves the network to the device. `facts` are further fields of the result."""
    limit_kernel_caches()
    network.to(runtime.device).eval()
    network.backbone_dtype = backbone_dtype(runtime.precision, runtime.device)

    @cache
    def space() -> EmbeddingSpace:
        params = params_of_identity(identity)
        return EmbeddingSpace(params, build_encoder(params, runtime))

    return ModelInfo(runtime, identity, space, lambda: f"{identity} {network.backbone_dtype}", **facts)
