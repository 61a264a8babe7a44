"""SigLIP run once a photo, with regions pooled from its tokens."""

import math
from collections.abc import Sequence
from itertools import groupby

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import linear, normalize

from vocal.encoders.crops import CropEncoder
from vocal.encoders.protocol import Tokens
from vocal.encoders.towers import Towers
from vocal.support.runtime import Runtime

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


def whole_views(count: int, seed: int) -> Tensor:
    """(1 + count, 4) in [0, 1]: a whole picture, and then that box moved."""
    whole = torch.tensor([[0.0, 0.0, 1.0, 1.0]])
    return torch.cat([whole, jittered_boxes(whole, count, [seed])[0]])


class DenseEncoder(CropEncoder):
    """Replaces the attention of SigLIP's pooling head by each token's overlap with the box."""

    def __init__(
        self, towers: Towers, identity: str, runtime: Runtime, cache_key: str, image_size: int, lean: bool
    ) -> None:
        """A `lean` one gives a small picture less than `image_size`."""
        super().__init__(towers, identity, runtime, cache_key)
        (self.model, self.processor), self._image_size, self._lean = towers.siglip, image_size, lean

    def encode(self, photos: Sequence[Image.Image], appearance: bool = True) -> list[Tokens]:
        runs = (list(run) for _, run in groupby(photos, self._side))  # a batch has one size
        return [{"paired": row} for run in runs for row in self._runtime.in_batches(self._tokens, run)]

    def embed_regions(self, photo: Image.Image, boxes: Tensor, tokens: Tokens) -> Tensor:
        return self._pool(tokens["paired"], boxes / torch.tensor(photo.size * 2))

    def embed_augmented(
        self, photo: Image.Image, boxes: Tensor, tokens: Tokens, count: int, seeds: Sequence[int]
    ) -> Tensor:
        """Views move each side of the box over the same tokens, so they cost no further pass."""
        moved = jittered_boxes(boxes, count, seeds).flatten(0, 1)
        return self.embed_regions(photo, moved, tokens).unflatten(0, (len(boxes), count))

    def embed_pictures(self, pictures: Sequence[Image.Image], count: int, seed: int) -> Tensor:
        tokens = (self._tokens([picture])[0] for picture in pictures)
        return torch.stack([self._pool(rows, whole_views(count, seed + i)) for i, rows in enumerate(tokens)])

    def _side(self, picture: Image.Image) -> int:
        config, side = self.model.config, float(self._image_size)
        if self._lean:
            side = min(side, max(config.image_size, side * max(picture.size) / _LARGE_PICTURE))
        return max(1, round(side / config.patch_size)) * config.patch_size

    @torch.no_grad()
    def _tokens(self, pictures: Sequence[Image.Image]) -> Tensor:
        """(B, grid * grid, hidden width)"""
        size = dict.fromkeys(("height", "width"), self._side(pictures[0]))
        pixels = self.processor(images=list(pictures), size=size, return_tensors="pt")["pixel_values"]
        with self._runtime.autocast():
            output = self.model(pixels.to(self._runtime.device), interpolate_pos_encoding=True)
        return output.last_hidden_state.half().cpu()

    @torch.no_grad()
    def _pool(self, tokens: Tensor, boxes: Tensor) -> Tensor:
        """Tokens (grid * grid, hidden width) and boxes (N, 4) in [0, 1] -> (N, D)"""
        pooled = (overlap_weights(boxes, math.isqrt(len(tokens))) @ tokens.float()).to(self._runtime.device)
        head = self.model.head
        value_weight, value_bias = (
            part.chunk(3)[2] for part in (head.attention.in_proj_weight, head.attention.in_proj_bias)
        )
        attended = head.attention.out_proj(linear(pooled, value_weight, value_bias))
        return normalize(attended + head.mlp(head.layernorm(attended)), dim=-1).cpu()
