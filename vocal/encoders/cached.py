"""The disk cache, around networks that know nothing of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from PIL import Image
from torch import Tensor

from vocal.encoders.protocol import Encoder, Tokens
from vocal.formats.photos import photo_digest
from vocal.support.cache import digest, feature_cache
from vocal.support.progress import batches

Tensors = dict[str, Tensor]

_TEXT_BATCH_SIZE = 32


def load_cached(key: str) -> Tensors | None:
    return None if (stored := feature_cache().get(key)) is None else safetensors.torch.load(stored)


def cached_batch(keys: Sequence[str], compute: Callable[[list[int]], Sequence[Tensors]]) -> list[Tensors]:
    """One entry a key. `compute` gets the positions of those that the cache lacks, as one batch."""
    found = {key: value for key in keys if (value := load_cached(key)) is not None}
    if missing := {key: position for position, key in enumerate(keys) if key not in found}:
        for key, value in zip(missing, compute(list(missing.values())), strict=True):
            found[key] = {name: part.cpu().contiguous() for name, part in value.items()}
            feature_cache().set(key, safetensors.torch.save(found[key]))
    return [found[key] for key in keys]


def cached_tensor(key: str, compute: Callable[[], Tensor]) -> Tensor:
    """On the CPU."""
    return cached_batch([key], lambda _: [{"value": compute()}])[0]["value"]


def cached_text_embeddings(key: str, texts: Sequence[str], embed: Callable[[list[str]], Tensor]) -> Tensor:
    """N texts, at least one -> (N, D). `embed` sees only new texts, in batches."""

    def embedded(batch: Sequence[str]) -> list[Tensors]:
        return cached_batch(
            [digest(key, text) for text in batch],
            lambda new: [{"value": row} for row in embed([batch[position] for position in new])],
        )

    rows = [row for batch in batches(texts, _TEXT_BATCH_SIZE, "Embedding text") for row in embedded(batch)]
    return torch.stack([row["value"] for row in rows])


@dataclass(frozen=True)
class CachedEncoder:
    """An `Encoder` for the pipeline, whose stages and experiments embed boxes of the same photos."""

    inner: Encoder
    key: str  # must change whenever the encoder's output would

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def encode(self, photos: Sequence[Image.Image], appearance: bool = True) -> list[Tokens]:
        keys = [digest(self.key, appearance, photo_digest(photo)) for photo in photos]
        return cached_batch(keys, lambda new: self.inner.encode([photos[i] for i in new], appearance))

    def embed_regions(self, photo: Image.Image, boxes: Tensor, tokens: Tokens) -> Tensor:
        return self._cached(self.inner.embed_regions, photo, boxes, tokens)

    def embed_augmented(
        self, photo: Image.Image, boxes: Tensor, tokens: Tokens, count: int, seeds: Sequence[int]
    ) -> Tensor:
        return self._cached(self.inner.embed_augmented, photo, boxes, tokens, count, list(seeds))

    def _cached(
        self, embed: Callable[..., Tensor], photo: Image.Image, boxes: Tensor, tokens: Tokens, *more: object
    ) -> Tensor:
        if "paired" in tokens:  # only crops are slow
            return embed(photo, boxes, tokens, *more)
        key = digest(self.key, photo_digest(photo), boxes.tolist(), sorted(tokens), more)
        return cached_tensor(key, lambda: embed(photo, boxes, tokens, *more))


def uncached(encoder: Encoder) -> Encoder:
    return encoder.inner if isinstance(encoder, CachedEncoder) else encoder
