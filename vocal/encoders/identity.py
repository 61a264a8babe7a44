"""An embedding space's name, `backend:model[:pretrained][@how boxes are read][|appearance]`, and weights."""

import re
from contextlib import suppress
from pathlib import Path

from vocal.params import EncoderParams
from vocal.support.hub import offline_first
from vocal.support.pretrained import model_key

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


def weights_key(params: EncoderParams) -> str:
    """For cache keys: it changes with the paired network's weights, and does not load them."""
    if params.pretrained:
        import open_clip

        if tag := open_clip.get_pretrained_cfg(params.model, params.pretrained):
            with suppress(OSError):  # loading reports it
                file = Path(offline_first(lambda: open_clip.download_pretrained(tag)))
                return f"{params.pretrained}@{file.parent.name}"  # the hub names that folder by its revision
    return model_key(params.pretrained or params.model.removeprefix("local-dir:"))
