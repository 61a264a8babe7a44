"""The pictures that the networks see of one photo: the whole, and tiles where the examples are small."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from vocal.detectors.tiles import Window

SMALL = 1 / 30  # of a picture's side. OWL-ViT B/32 misses many objects below that.
_OVERLAP = 0.2
_MOST_TILES, _LEAST_TILE_PIXELS = 4, 240
_LONGEST_SIDE = 1536  # no network gains from more pixels
_SMALLEST_CLASSES = 0.2


@dataclass(frozen=True)
class View:
    window: Window  # in the photo's pixels
    picture: Image.Image

    def to_photo(self, shares: Tensor) -> Tensor:
        """Boxes (N, 4) in [0, 1] -> in the photo's pixels."""
        corner, size = (
            torch.tensor(self.window).view(2, 2).diff(dim=0, prepend=torch.zeros(1, 2)).repeat(1, 2)
        )
        return shares * size + corner

    def to_shares(self, boxes: Tensor) -> Tensor:
        corner, end = self.to_photo(torch.tensor([[0.0] * 4, [1.0] * 4]))
        return (boxes - corner) / (end - corner)


def zoom_of(tiles: int) -> float:
    return tiles - (tiles - 1) * _OVERLAP


def tiles_for(sizes: Sequence[float]) -> int:
    """How many along each side, for each class's usual size as a share of its photo's side.

    Tiles multiply the time, so one small class among many does not bring them.
    """
    size = sorted(sizes)[int(_SMALLEST_CLASSES * (len(sizes) - 1))] if sizes else 1.0
    return next((tiles for tiles in range(1, _MOST_TILES) if size * zoom_of(tiles) >= SMALL), _MOST_TILES)


def reduced(photo: Image.Image) -> Image.Image:
    factor = math.ceil(max(photo.size) / _LONGEST_SIDE)
    return photo.reduce(factor) if factor > 1 else photo


def views_of(photo: Image.Image, tiles: int) -> list[View]:
    """The whole photo first. A small one gets fewer tiles, which would show nothing new."""
    while tiles > 1 and math.sqrt(photo.width * photo.height) / zoom_of(tiles) < _LEAST_TILE_PIXELS:
        tiles -= 1
    views = [View((0, 0, *photo.size), reduced(photo))]
    width, height = (max(1, round(side / zoom_of(tiles))) for side in photo.size)
    for row in range(tiles if tiles > 1 else 0):
        for column in range(tiles):
            left = round(column * (photo.width - width) / (tiles - 1))
            top = round(row * (photo.height - height) / (tiles - 1))
            window = left, top, left + width, top + height
            views.append(View(window, reduced(photo.crop(window))))
    return views
