"""Tensors in the feature cache."""

from collections.abc import Callable, Sequence

import safetensors.torch
import torch
from torch import Tensor

from vocal.support.cache import digest, feature_cache
from vocal.support.progress import batches

_TEXT_BATCH_SIZE = 32


def _load(key: str) -> Tensor | None:
    stored = feature_cache().get(key)
    return None if stored is None else safetensors.torch.load(stored)["value"]


def _store(key: str, value: Tensor) -> Tensor:
    value = value.cpu().contiguous()
    feature_cache().set(key, safetensors.torch.save({"value": value}))
    return value


def cached_tensor(key: str, compute: Callable[[], Tensor]) -> Tensor:
    """The stored tensor, or a new one. Either way it is on the CPU."""
    value = _load(key)
    return _store(key, compute()) if value is None else value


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
