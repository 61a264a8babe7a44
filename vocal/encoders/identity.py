"""The name of an embedding space: `backend:model[:pretrained][@how boxes are read][|appearance]`."""

import re

from vocal.params import EncoderParams

JOINER = "|"
_READING = re.compile(r"@(\d+|crops)(?=\||$)")


def paired_identity(params: EncoderParams) -> str:
    """Of the network whose words and pictures share a space. Through open_clip it always reads crops."""
    name = ":".join(filter(None, [params.backend, params.model, params.pretrained]))
    if params.backend == "open_clip":
        return name
    return f"{name}@{params.image_size if params.regions == 'auto' else 'crops'}"


def identity_of(params: EncoderParams) -> str:
    return JOINER.join(filter(None, [paired_identity(params), params.appearance]))


def same_space(first: str, second: str) -> bool:
    """Version 1 of the stored formats does not say how boxes were read, and so fits any way."""
    if _READING.search(first) and _READING.search(second):
        return first == second
    return _READING.sub("", first) == _READING.sub("", second)


def params_of_identity(identity: str) -> EncoderParams:
    """The inverse of `identity_of`, with default values for what that leaves out."""
    paired, _, appearance = _READING.sub("", identity).partition(JOINER)
    backend, _, model = paired.partition(":")
    values: dict[str, object] = {"backend": backend, "model": model, "appearance": appearance or None}
    if backend == "open_clip" and not model.startswith(("hf-hub:", "local-dir:")):
        values["model"], _, values["pretrained"] = model.partition(":")
    if reading := _READING.search(identity):
        values |= {"regions": "crops"} if reading[1] == "crops" else {"image_size": int(reading[1])}
    return EncoderParams.model_validate(values)
