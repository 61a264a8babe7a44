"""The feature cache, around networks that know nothing of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import safetensors.torch
import torch
from PIL import Image
from torch import Tensor

from vocal.encoders.protocol import PictureNetwork
from vocal.formats.photos import photo_digest
from vocal.support.cache import digest, feature_cache
from vocal.support.progress import batches

_TEXT_BATCH_SIZE = 32
_at_hand: ContextVar[dict[str, Tensor] | None] = ContextVar("at hand", default=None)


@contextmanager
def uncached() -> Iterator[None]:
    """For pictures that will not come again, such as a video's frames: their tensors last for the block.

    It holds for this thread alone.
    """
    token = _at_hand.set({})
    try:
        yield
    finally:
        _at_hand.reset(token)


def _load(key: str) -> Tensor | None:
    if (at_hand := _at_hand.get()) is not None:
        return at_hand.get(key)
    stored = feature_cache().get(key)
    return None if stored is None else safetensors.torch.load(stored)["value"]


def _store(key: str, value: Tensor) -> Tensor:
    value = value.cpu().contiguous()
    if (at_hand := _at_hand.get()) is not None:
        at_hand[key] = value
    else:
        feature_cache().set(key, safetensors.torch.save({"value": value}))
    return value


def cached_tensor(key: str, compute: Callable[[], Tensor]) -> Tensor:
    """The stored tensor, or a new one. Either way it is on the CPU."""
    value = _load(key)
    return _store(key, compute()) if value is None else value


def cached_outputs(network: PictureNetwork, pictures: Sequence[Image.Image]) -> list[Tensor]:
    """Each picture's row of `network(pictures)`, on the CPU. The network sees the new ones, as one batch."""
    keys = [digest(network.key, photo_digest(picture)) for picture in pictures]
    found = {key: value for key in keys if (value := _load(key)) is not None}
    if missing := {key: picture for key, picture in zip(keys, pictures, strict=True) if key not in found}:
        outputs = zip(missing, network(list(missing.values())), strict=True)
        found |= {key: _store(key, value) for key, value in outputs}
    return [found[key] for key in keys]


def cached_text_embeddings(
    encoder_key: str, texts: Sequence[str], embed: Callable[[list[str]], Tensor]
) -> Tensor:
    """N texts, at least one -> (N, D). `embed` sees only new texts, in batches."""
    found = {text: value for text in set(texts) if (value := _load(digest(encoder_key, text))) is not None}
    missing = [text for text in dict.fromkeys(texts) if text not in found]
    for batch in batches(missing, _TEXT_BATCH_SIZE, "Embedding text"):
        for text, value in zip(batch, embed(list(batch)), strict=True):
            found[text] = _store(digest(encoder_key, text), value)
    return torch.stack([found[text] for text in texts])
