"""SigLIP run once a photo, with regions pooled from its tokens."""

import math
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import linear, normalize

from vocal.encoders.cached import cached_outputs
from vocal.encoders.crops import CropEncoder
from vocal.encoders.towers import Towers
from vocal.support.cache import digest
from vocal.support.runtime import autocast, best_device

_MAX_SIDE_SHIFT = 0.1
_LARGE_PICTURE = 1080  # pixels; at the default size, one of 640 gets SigLIP's own 224


def overlap_weights(boxes: Tensor, grid: int) -> Tensor:
    """Boxes (N, 4) in [0, 1] -> (N, grid * grid): the share of each box that lies on each token."""
    low = (boxes[:, :2] * grid).clamp(0, grid - 1e-2)
    high = (boxes[:, 2:] * grid).clamp(max=grid).maximum(low + 1e-2)  # an empty box reads its one token
    edges = torch.arange(grid, device=boxes.device)
    overlap = (high[..., None].minimum(edges + 1) - low[..., None].maximum(edges)).clamp(min=0)
    weights = (overlap[:, 1, :, None] * overlap[:, 0, None, :]).flatten(1)
    return weights / weights.sum(1, keepdim=True)


def jittered_boxes(boxes: Tensor, count: int, seeds: Sequence[int]) -> Tensor:
    """(N, 4) -> (N, count, 4)"""
    shifts = torch.empty(len(boxes), count, 4)
    for shift, seed in zip(shifts, seeds, strict=True):
        shift.uniform_(-_MAX_SIDE_SHIFT, _MAX_SIDE_SHIFT, generator=torch.Generator().manual_seed(seed))
    return boxes[:, None] + shifts * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)[:, None]


class SiglipTokens:
    """SigLIP's vision tower as a `PictureNetwork`, at any size of picture."""

    def __init__(
        self, towers: Towers, dtype: torch.dtype, weights_key: str, image_size: int, lean: bool
    ) -> None:
        """A `lean` one looks at a small picture at less than `image_size`; a batch then has one size."""
        (self._vision, self._processor), self._dtype = towers.siglip, dtype
        self._image_size, self._lean = image_size, lean
        self.key = digest(weights_key, image_size, lean)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """(B, grid * grid, hidden width), in half precision to halve the cache."""
        config, side = self._vision.config, float(self._image_size)
        if self._lean:
            side = min(side, max(config.image_size, side * max(pictures[0].size) / _LARGE_PICTURE))
        size = dict.fromkeys(("height", "width"), max(1, round(side / config.patch_size)) * config.patch_size)
        batch = self._processor(images=list(pictures), size=size, return_tensors="pt")
        with autocast(self._dtype):
            output = self._vision(batch["pixel_values"].to(best_device()), interpolate_pos_encoding=True)
        return output.last_hidden_state.half()


class DenseEncoder(CropEncoder):
    """Replaces the attention of SigLIP's pooling head by each token's overlap with the box."""

    def __init__(
        self, towers: Towers, identity: str, dtype: torch.dtype, cache_key: str, image_size: int, lean: bool
    ) -> None:
        super().__init__(towers, identity, dtype, cache_key)
        self._head, self._tokens = (
            towers.siglip[0].head,
            SiglipTokens(towers, dtype, cache_key, image_size, lean),
        )
        self.networks = [self._tokens]

    def embed_regions(self, photo: Image.Image, boxes: Tensor) -> Tensor:
        (tokens,) = cached_outputs(self._tokens, [photo])
        return self._pool(tokens, boxes / torch.tensor(photo.size * 2))

    def embed_augmented(self, photo: Image.Image, boxes: Tensor, count: int, seeds: Sequence[int]) -> Tensor:
        """Views move each side of the box over the same tokens, so they cost no further pass."""
        moved = jittered_boxes(boxes, count, seeds)
        return self.embed_regions(photo, moved.flatten(0, 1)).unflatten(0, (len(boxes), count))

    def embed_pictures(self, pictures: Sequence[Image.Image], count: int, seed: int) -> Tensor:
        whole = torch.tensor([[0.0, 0.0, 1.0, 1.0]])
        views = [
            self._pool(
                self._tokens([picture])[0],
                torch.cat([whole, jittered_boxes(whole, count, [seed + index])[0]]),
            )
            for index, picture in enumerate(pictures)
        ]
        return torch.stack(views)

    @torch.no_grad()
    def _pool(self, tokens: Tensor, boxes: Tensor) -> Tensor:
        """Tokens (grid * grid, hidden width) and boxes (N, 4) in [0, 1] -> (N, D)"""
        pooled = (
            overlap_weights(boxes, math.isqrt(len(tokens))).to(best_device())
            @ tokens.to(best_device()).float()
        )
        head = self._head
        value_weight, value_bias = (
            part.chunk(3)[2] for part in (head.attention.in_proj_weight, head.attention.in_proj_bias)
        )
        attended = head.attention.out_proj(linear(pooled, value_weight, value_bias))
        return normalize(attended + head.mlp(head.layernorm(attended)), dim=-1).cpu()
