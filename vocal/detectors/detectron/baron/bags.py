"""Bags of regions, and the sentences that their words make."""

import math

import torch
from torch import Tensor, nn
from torchvision.ops import box_area, box_convert, nms

CANDIDATES = 128
_MIN_OBJECTNESS, _MAX_ASPECT, _MIN_AREA, _NMS_IOU = 0.85, 4, 0.01, 0.2
_BAG_SIZE = 10
_ORDERS = 4
_DROPOUT = 0.5
_FREQUENCIES = 64


def draw_bag(boxes: Tensor, objectness: Tensor, size: tuple[int, int]) -> Tensor:
    """Proposals (N, 4), best first -> up to ten likely objects, then the whole (height, width) picture."""
    aspect = (boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1])
    usable = (objectness > _MIN_OBJECTNESS) & (aspect > 1 / _MAX_ASPECT) & (aspect < _MAX_ASPECT)
    usable &= box_area(boxes) > _MIN_AREA * math.prod(size)
    kept = boxes[usable][nms(boxes[usable], objectness[usable], _NMS_IOU)] if usable.any() else boxes[:1]
    return torch.cat([kept[torch.randperm(len(kept))[:_BAG_SIZE]], boxes.new_tensor([[0, 0, *size[::-1]]])])


class PlaceWords(nn.Module):
    """What a region's place in the picture adds to its words."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.words, hidden = words, 8 * _FREQUENCIES
        self.layers = nn.Sequential(
            nn.Linear(hidden, hidden), nn.LayerNorm(hidden), nn.Linear(hidden, words * width)
        )

    def forward(self, boxes: Tensor, size: tuple[int, int]) -> Tensor:
        """(R, 4) in a (height, width) picture -> (R, words, W)"""
        relative = box_convert(boxes / boxes.new_tensor(size[::-1] * 2), "xyxy", "cxcywh")
        frequencies = 1.2 ** (torch.arange(_FREQUENCIES, device=boxes.device) - _FREQUENCIES // 2)
        angles = 2 * math.pi * relative[..., None] * frequencies
        waves = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        return self.layers(waves).unflatten(1, (self.words, -1))


def with_dropout(words: Tensor) -> tuple[Tensor, Tensor]:
    """Words (N, R, K, W) of R regions -> N sentences (N, L, W) without gaps, and their lengths (N,).

    A region that would lose all its words keeps the first.
    """
    kept = torch.rand(words.shape[:3]).to(words.device) >= _DROPOUT
    kept[..., 0] |= ~kept.any(-1)
    kept, words = kept.flatten(1), words.flatten(1, 2)
    lengths = kept.sum(1)
    order = (~kept).int().argsort(dim=1, stable=True)[:, : max(lengths.tolist(), default=0)]
    return words.gather(1, order[..., None].expand(-1, -1, words.shape[2])), lengths


def shuffled_sentences(words: Tensor) -> tuple[Tensor, Tensor]:
    """A bag's words (R, K, W) -> up to four sentences, each with the regions in another order."""
    orders: list[list[int]] = []
    while len(orders) < min(_ORDERS, math.factorial(len(words))):
        if (order := torch.randperm(len(words)).tolist()) not in orders:
            orders.append(order)
    return with_dropout(words[torch.tensor(orders)])
