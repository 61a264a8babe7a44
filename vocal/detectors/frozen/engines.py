"""Which of `frozen`'s two engines a checkpoint, a bank or a model's name asks for."""

from functools import lru_cache
from pathlib import Path

from vocal.detectors.frozen.head import CALIBRATION, Head
from vocal.detectors.frozen.kind import uses_owl
from vocal.detectors.frozen.owl.head import OwlHead
from vocal.detectors.protocol import Engine
from vocal.params import DETR, EncoderParams, Precision, RegionParams
from vocal.support.errors import VocalError
from vocal.support.pretrained import require_model


def engine_in(checkpoint: Path, precision: Precision) -> Engine:
    return _engine_of(Head.load(checkpoint), precision)


@lru_cache(2)
def shipped_engine(encoder_json: str, regions_json: str, _device: str) -> Engine:
    """With these `EncoderParams`, which are the default ones at some size, and these `RegionParams`."""
    encoder = EncoderParams.model_validate_json(encoder_json)
    regions = RegionParams.model_validate_json(regions_json)
    if regions.model == DETR:
        return engine_in(CALIBRATION, "auto")
    require_model("the model", regions.network)
    if not uses_owl(regions):
        raise VocalError(f"the model cannot be {regions.model!r}; it accepts an OWL-ViT, an OWLv2 or {DETR}")
    return _engine_of(OwlHead.untrained(Head.load(CALIBRATION), encoder, regions), "auto")


def _engine_of(head: Head, precision: Precision) -> Engine:
    if head.networks.get("boxes") == OwlHead.BOXES:
        from vocal.detectors.frozen.owl.engine import OwlEngine

        return OwlEngine(OwlHead.unpacked(head.packed()), precision)
    from vocal.detectors.frozen.detr.engine import DetrEngine

    return DetrEngine(head, precision)
