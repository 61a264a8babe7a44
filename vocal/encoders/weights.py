"""A model's weights from the hub, for a network that is built here."""

from safetensors.torch import load_file
from torch import Tensor

from vocal.support.errors import VocalError
from vocal.support.hub import hub_file


def hub_weights(model: str) -> dict[str, Tensor]:
    try:
        return load_file(hub_file(model, "model.safetensors"))
    except (OSError, ValueError) as error:
        raise VocalError(f"cannot load the model {model!r}: {str(error).splitlines()[0]}") from None
