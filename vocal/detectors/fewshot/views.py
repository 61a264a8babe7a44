"""The pictures that the networks see of one photo: the whole, and tiles where the examples are small."""

import math
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor

from vocal.detectors.fewshot.settings import ViewSettings
from vocal.detectors.tiles import Window

_MOST_TILES = 4


def to_photo(shares: Tensor, window: Window) -> Tensor:
    """Boxes (N, 4) in [0, 1] of a window -> in the photo's pixels."""
    left, top, right, bottom = window
    return shares * torch.tensor([right - left, bottom - top] * 2) + torch.tensor([left, top] * 2)


def to_shares(boxes: Tensor, window: Window) -> Tensor:
    left, top, right, bottom = window
    return (boxes - torch.tensor([left, top] * 2)) / torch.tensor([right - left, bottom - top] * 2)


def zoom_of(tiles: int, settings: ViewSettings) -> float:
    return tiles - (tiles - 1) * settings.tile_overlap


def tiles_for(sizes: Sequence[float], settings: ViewSettings) -> int:
    """How many along each side, for each class's usual size as a share of its photo's side."""
    size = min(sizes, default=1.0)
    enough = (tiles for tiles in range(1, _MOST_TILES) if size * zoom_of(tiles, settings) >= settings.small)
    return next(enough, _MOST_TILES)


def windows_of(size: tuple[int, int], tiles: int, settings: ViewSettings) -> list[Window]:
    """The whole photo first. A small one gets fewer tiles, which would show nothing new."""
    while tiles > 1 and math.sqrt(math.prod(size)) / zoom_of(tiles, settings) < settings.least_tile_pixels:
        tiles -= 1
    windows = [(0, 0, *size)]
    width, height = (max(1, round(side / zoom_of(tiles, settings))) for side in size)
    for row in range(tiles if tiles > 1 else 0):
        for column in range(tiles):
            left = round(column * (size[0] - width) / (tiles - 1))
            top = round(row * (size[1] - height) / (tiles - 1))
            windows.append((left, top, left + width, top + height))
    return windows


def picture_of(photo: Image.Image, window: Window, settings: ViewSettings) -> Image.Image:
    part = photo if window == (0, 0, *photo.size) else photo.crop(window)
    factor = math.ceil(max(part.size) / settings.longest_side)
    return part.reduce(factor) if factor > 1 else part
