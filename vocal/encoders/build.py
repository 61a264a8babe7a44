"""Building the encoder that `params.yaml` names."""

from vocal.encoders import appearance, crops, dense, int8, towers
from vocal.encoders.appearance import Dino, WithAppearance
from vocal.encoders.identity import paired_identity, weights_key
from vocal.encoders.protocol import Encoder
from vocal.params import EncoderParams, Precision
from vocal.support.cache import code_digest, digest
from vocal.support.pretrained import model_key
from vocal.support.runtime import network_dtype, uses_int8


def build_encoder(params: EncoderParams, precision: Precision, lean: bool = False) -> Encoder:
    """A `lean` one spends less on text and on small pictures, to leave time for OWL-ViT."""
    paired = _paired(params, precision, lean)
    if params.appearance is None:
        return paired
    return WithAppearance(paired, Dino(params.appearance, precision, lean))


def encoder_key(params: EncoderParams, precision: Precision) -> str:
    """Changes with the weights or the number format, and loads neither."""
    models = [weights_key(params), model_key(params.appearance or "")]
    code = code_digest(*(str(module.__file__) for module in (appearance, crops, dense, int8, towers)))
    return digest(params, models, network_dtype(precision), uses_int8(precision), code)


def _paired(params: EncoderParams, precision: Precision, lean: bool) -> Encoder:
    """The network whose words and pictures share a space."""
    if params.backend == "open_clip":
        pair = towers.open_clip_towers(params.model, params.pretrained)
    else:
        pair = towers.transformers_towers(params.model)
    identity = paired_identity(params)
    dtype = network_dtype(precision)
    cache_key = digest(
        identity,
        weights_key(params),
        dtype,
        code_digest(crops.__file__, dense.__file__, towers.__file__),
    )
    if pair.siglip and params.regions == "auto":
        if uses_int8(precision):
            int8.to_int8(pair.siglip[0].encoder)
            if lean:
                int8.to_int8(pair.text_blocks)
            cache_key = digest(cache_key, lean, code_digest(int8.__file__))
        return dense.DenseEncoder(pair, identity, dtype, cache_key, params.image_size, lean)
    return crops.CropEncoder(pair, identity, dtype, cache_key)
