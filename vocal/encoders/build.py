"""Building the encoder that `params.yaml` names."""

from typing import cast

from vocal.encoders import appearance, crops, dense, towers
from vocal.encoders.appearance import Dino, WithAppearance
from vocal.encoders.cached import CachedEncoder
from vocal.encoders.identity import paired_identity, weights_key
from vocal.encoders.protocol import Encoder
from vocal.encoders.quick import quick_key, quicken
from vocal.params import EncoderParams
from vocal.support.cache import code_digest, digest
from vocal.support.pretrained import model_key
from vocal.support.runtime import Runtime


def build_encoder(
    params: EncoderParams, runtime: Runtime, lean: bool = False, cached: bool = False
) -> Encoder:
    """A `lean` one spends less on text and on small pictures, to leave time for OWL-ViT.

    Texts always go through the disk cache, and photos if it is `cached`.
    """
    encoder = _paired(params, runtime, lean)
    if params.appearance:
        encoder = WithAppearance(encoder, Dino(params.appearance, runtime, lean))
    return (
        cast(Encoder, CachedEncoder(encoder, digest(encoder_key(params, runtime), lean)))
        if cached
        else encoder
    )


def encoder_key(params: EncoderParams, runtime: Runtime) -> str:
    """Changes with the weights or the number format, and loads neither."""
    models = [weights_key(params), model_key(params.appearance or "")]
    code = code_digest(*(str(module.__file__) for module in (appearance, crops, dense, towers)))
    return digest(params, models, runtime.dtype, quick_key(runtime), code)


def _paired(params: EncoderParams, runtime: Runtime, lean: bool) -> Encoder:
    """The network whose words and pictures share a space."""
    if params.backend == "open_clip":
        pair = towers.open_clip_towers(params.model, params.pretrained, runtime.device)
    else:
        pair = towers.transformers_towers(params.model, runtime.device)
    identity, key = paired_identity(params), digest(encoder_key(params, runtime), lean)
    if not pair.siglip or params.regions != "auto":
        return crops.CropEncoder(pair, identity, runtime, key)
    quicken(pair.siglip[0].encoder, runtime)
    if lean:
        quicken(pair.text_blocks, runtime, pictures=False)
    return dense.DenseEncoder(pair, identity, runtime, key, params.image_size, lean)
