"""Cutting a very wide or tall photo into overlapping parts, since the networks would squeeze it."""

import math

import torch
from torch import Tensor

_MAX_ASPECT, _TILE_ASPECT, _MAX_TILES = 2.5, 2, 12
_EDGE = 0.01  # of a tile's length

Window = tuple[int, int, int, int]


def windows(width: int, height: int) -> list[Window]:
    """The whole photo, then any tiles, each overlapping the next by at least half."""
    long, short = max(width, height), min(width, height)
    if long <= _MAX_ASPECT * short:
        return [(0, 0, width, height)]
    length = max(_TILE_ASPECT * short, math.ceil(2 * long / (_MAX_TILES + 1)))
    count = math.ceil(2 * long / length) - 1
    starts = [round(index * (long - length) / (count - 1)) for index in range(count)]
    tiles = [(s, 0, s + length, height) if width > height else (0, s, width, s + length) for s in starts]
    return [(0, 0, width, height), *tiles]


def uncut(boxes: Tensor, window: Window, size: tuple[int, int]) -> Tensor:
    """(N,): whether each box (N, 4), in the photo's pixels, keeps clear of the window's inner edges."""
    edges, margin = boxes.new_tensor(window), _EDGE * max(window[2] - window[0], window[3] - window[1])
    inner = edges != boxes.new_tensor([0, 0, *size])
    return ~torch.any(inner & ((boxes - edges).abs() < margin), dim=1)
