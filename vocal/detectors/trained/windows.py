"""Searching a large photo of small objects in windows, so that memory does not grow with the photo."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from PIL import Image

from vocal.detectors.trained.graph import Scored

MOST_WHOLE = 1288  # the longest side that the network sees at once
_WINDOW, _OVERLAP = 1120, 224  # in the network's pixels


class _Span(NamedTuple):
    start: int
    end: int
    low: float  # it answers for the boxes whose middle is from `low` to `high`
    high: float


def _spans(length: int, scale: float) -> list[_Span]:
    count = max(1, math.ceil((length * scale - _OVERLAP) / (_WINDOW - _OVERLAP)))
    overlap = _OVERLAP / scale
    step = (length - overlap) / count
    # A quarter of each overlap belongs to both windows, so an object on the border is not lost to either.
    return [
        _Span(
            round(i * step),
            round((i + 1) * step + overlap),
            i * step + 3 / 8 * overlap if i else -math.inf,
            (i + 1) * step + 5 / 8 * overlap if i < count - 1 else math.inf,
        )
        for i in range(count)
    ]


def in_windows(photo: Image.Image, side: int, search: Callable[[Image.Image, int], Scored]) -> Scored:
    """As `search(photo, side)`, which resizes a picture's longer side to `side`."""
    if side <= MOST_WHOLE:
        return search(photo, side)
    scale, boxes, scores = side / max(photo.size), [], []
    for x, y in product(*(_spans(length, scale) for length in photo.size)):
        window = photo.crop((x.start, y.start, x.end, y.end))
        found = search(window, round(max(window.size) * scale))
        moved = found.boxes + torch.tensor([x.start, y.start] * 2)
        middles = (moved[:, :2] + moved[:, 2:]) / 2
        own = ((middles >= torch.tensor([x.low, y.low])) & (middles < torch.tensor([x.high, y.high]))).all(1)
        boxes.append(moved[own])
        scores.append(found.scores[own])
    return Scored(torch.cat(boxes), torch.cat(scores))
