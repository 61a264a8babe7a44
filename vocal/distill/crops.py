"""Augmented crops of the labelled photos."""

import math
import random
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_area

from vocal.distill.pool import Labelled

_ZOOM, _STRETCH, _GAIN, _TINT = 0.5, 0.2, 0.4, 0.15  # the most, as logarithms
_OFFSET, _SATURATION, _COLOURLESS = 25.0, 0.5, 0.15
_ON_AN_OBJECT, _VISIBLE = 0.7, 0.35
_FEW_PHOTOS, _MOST_PASTED = 100, 3
_GREY = (124, 116, 104)


class Crops:
    """Rare classes and confirmed boxes are drawn more often. With few photos, objects are pasted in."""

    def __init__(self, photos: Sequence[Labelled], side: int, crop: int, mirrors: bool) -> None:
        self._photos, self._side, self._crop = photos, side, crop
        self._mirrors = mirrors
        self._objects = [(photo, row) for photo in photos for row in photo.sure]
        rows = torch.stack([row for _, row in self._objects])
        counts = rows[:, 4].long().bincount()
        self._odds = (rows[:, 5] * rows[:, 6] / counts[rows[:, 4].long()].sqrt()).cumsum(0).tolist()

    def batch(self, size: int, seed: int) -> tuple[Tensor, list[Tensor]]:
        """Pixels (B, 3, S, S) from 0 to 255, and each crop's objects (K, 7) in them."""
        rng = random.Random(seed)
        pictures, objects = zip(*(self._drawn(rng) for _ in range(size)), strict=True)
        pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).float()
        noise = torch.rand(size, 7, 1, 1, generator=torch.Generator().manual_seed(seed)) * 2 - 1
        gains = (_GAIN * noise[:, :1] + _TINT * noise[:, 1:4]).exp()
        saturation = (1 + _SATURATION * noise[:, 5:6]) * (noise[:, 6:] > 2 * _COLOURLESS - 1)
        pixels = pixels.mean(1, keepdim=True).lerp(pixels, saturation)
        return pixels.mul_(gains).add_(_OFFSET * noise[:, 4:5]).clamp_(0, 255), list(objects)

    def _object(self, rng: random.Random) -> tuple[Labelled, Tensor]:
        return rng.choices(self._objects, cum_weights=self._odds)[0]

    def _scaled(self, photo: Labelled, rng: random.Random) -> tuple[float, float]:
        """The photo's size at a random zoom."""
        zoom, stretch = (
            self._side / max(photo.size) * math.exp(rng.uniform(-_ZOOM, _ZOOM)),
            rng.uniform(-_STRETCH, _STRETCH),
        )
        return photo.size[0] * zoom * math.exp(stretch), photo.size[1] * zoom * math.exp(-stretch)

    def _drawn(self, rng: random.Random) -> tuple[Image.Image, Tensor]:
        photo, middle = rng.choice(self._photos), [rng.random(), rng.random()]
        if rng.random() < _ON_AN_OBJECT:
            photo, row = self._object(rng)
            middle = row[:4].view(2, 2).mean(0).tolist()
        size, crop, source = self._scaled(photo, rng), self._crop, photo.picture()
        left, top = (
            min(max(share * side - crop * rng.uniform(0.15, 0.85), min(0, side - crop)), max(0, side - crop))
            for share, side in zip(middle, size, strict=True)
        )
        across, down = source.width / size[0], source.height / size[1]
        window = left * across, top * down, (left + crop) * across, (top + crop) * down
        picture = source.transform(
            (crop, crop), Image.Transform.EXTENT, window, Image.Resampling.BILINEAR, fillcolor=_GREY
        )
        objects = photo.objects.clone()
        whole = objects[:, :4] * torch.tensor(size * 2) - torch.tensor([left, top] * 2)
        objects[:, :4] = whole.clamp(0, crop)
        visible = box_area(objects[:, :4]) / box_area(whole).clamp(min=1e-6)
        objects[:, 5] *= (visible / (2 * _VISIBLE)).clamp(max=1)
        objects = objects[visible > _VISIBLE / 2]
        if len(self._photos) < _FEW_PHOTOS:
            for _ in range(rng.randint(0, _MOST_PASTED)):
                objects = self._pasted(picture, objects, rng)
        if self._mirrors and rng.random() < 0.5:
            picture, objects[:, [0, 2]] = (
                picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
                crop - objects[:, [2, 0]],
            )
        return picture, objects

    def _pasted(self, picture: Image.Image, objects: Tensor, rng: random.Random) -> Tensor:
        """With one more object, where it covers no other. Its margin is random, so the seam tells nothing."""
        photo, row = self._object(rng)
        size, source = torch.tensor(self._scaled(photo, rng) * 2), photo.picture()
        margins = torch.tensor([rng.uniform(0, 0.5) * sign for sign in (-1, -1, 1, 1)])
        patch = (row[:4] + margins * (row[2:4] - row[:2]).repeat(2)).clamp(0, 1)
        width, height = ((patch * size).view(2, 2).diff(dim=0)[0]).round().int().tolist()
        if not 2 <= min(width, height) <= max(width, height) < self._crop:
            return objects
        left, top = (rng.randrange(self._crop - side) for side in (width, height))
        place = torch.tensor([left, top, left + width, top + height])
        if ((objects[:, :2] < place[2:]) & (objects[:, 2:4] > place[:2])).all(1).any():
            return objects
        window = tuple((patch * torch.tensor(source.size * 2)).tolist())
        picture.paste(source.resize((width, height), Image.Resampling.BILINEAR, window), (left, top))
        added = photo.objects.clone()
        whole = added[:, :4].clone()
        added[:, :4] = whole.maximum(patch[:2].repeat(2)).minimum(patch[2:].repeat(2))
        added = added[box_area(added[:, :4]) > _VISIBLE * box_area(whole)]
        added[:, :4] = (added[:, :4] - patch[:2].repeat(2)) * size + place[:2].repeat(2)
        return torch.cat([objects, added])
