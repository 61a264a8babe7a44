"""Batches of augmented crops."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_area

from vocal.detectors.trained.windows import MOST_WHOLE
from vocal.training.labels import Boxes, Labelled, Role, objects_by_class

_ZOOM, _FAR_ZOOM, _STRETCH = 0.5, 0.85, 0.15  # the most, as logarithms
_FAR, _ANYWHERE, _BLURRED = 0.15, 0.45, 0.2  # shares of the crops
_COLOUR, _TINT = 0.35, 0.08
_RARE_CLASSES, _SURE = 0.7, 4  # powers, in an object's odds of being drawn
_VISIBLE, _BEYOND = 0.45, 0.15
_LARGE_AT_ONCE = 4
_GREY = (124, 116, 104)


@dataclass(frozen=True)
class Batch:
    pixels: Tensor  # (B, 3, S, S), from 0 to 255
    boxes: Boxes  # (B, K, ...)
    background: Tensor  # (B, C): the weight of a place without a box

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.pixels.to(device), self.boxes.to(device), self.background.to(device))


class Crops:
    """A photo's longer side becomes about `side` pixels. Rare classes and sure boxes come more often."""

    def __init__(self, photos: Sequence[Labelled], classes: int, side: int, crop: int, mirrors: bool) -> None:
        self._photos, self._classes, self._side, self._crop, self._mirrors = (
            photos,
            classes,
            side,
            crop,
            mirrors,
        )
        self.by_class = objects_by_class(photos)
        self._objects, odds = [], []
        for listed in self.by_class.values():
            weights = [float(photo.boxes.weights[row]) ** _SURE for photo, row in listed]
            total = sum(weights) ** _RARE_CLASSES
            self._objects += listed
            odds += [weight / total for weight in weights]
        self._odds = list(accumulate(odds))

    def batch(self, size: int, seed: int, anywhere: float = _ANYWHERE) -> Batch:
        """A share of the crops lies `anywhere`, and the others around an object."""
        if self._side > MOST_WHOLE and len(self._photos) > _LARGE_AT_ONCE:
            # Decoding such a photo takes longer than learning from a crop, so a few serve several steps.
            rng = random.Random(seed // _LARGE_AT_ONCE)
            some = [
                photo for photo, _ in rng.choices(self._objects, cum_weights=self._odds, k=_LARGE_AT_ONCE - 1)
            ]
            some = list(dict.fromkeys([*some, rng.choice(self._photos)]))
            fewer = Crops(some, self._classes, self._side, self._crop, self._mirrors)
            return fewer.batch(size, seed, anywhere)
        rng, drawn = random.Random(seed), []
        for _ in range(size):
            photo, row = rng.choices(self._objects, cum_weights=self._odds)[0]
            zoom = rng.uniform(-_FAR_ZOOM, -_ZOOM) if rng.random() < _FAR else rng.uniform(-_ZOOM, _ZOOM)
            photo, anchor = (rng.choice(self._photos), None) if rng.random() < anywhere else (photo, row)
            drawn.append(
                self._cut(photo, anchor, [zoom + rng.uniform(-_STRETCH, _STRETCH) for _ in "xy"], rng)
            )
        plain = self._stacked(drawn)
        return Batch(_recoloured(plain.pixels, seed), plain.boxes, plain.background)

    def plain(self, objects: Sequence[tuple[Labelled, int]]) -> Batch:
        """One around each, at the usual scale and in its own colours."""
        rng = random.Random(0)
        return self._stacked([self._cut(photo, row, [0, 0], rng) for photo, row in objects])

    def _cut(
        self, photo: Labelled, row: int | None, zooms: list[float], rng: random.Random
    ) -> tuple[Image.Image, Boxes, Labelled]:
        crop, scales = self._crop, [self._side / max(photo.size) * math.exp(zoom) for zoom in zooms]
        whole, starts = photo.boxes.corners * torch.tensor(scales * 2), []
        sides = [side * scale for side, scale in zip(photo.size, scales, strict=True)]
        for axis, side in enumerate(sides):
            low, high = (rng.uniform(0, side),) * 2 if row is None else whole[row, axis::2].tolist()
            middle = (low + high) / 2 + rng.uniform(-0.9, 0.9) * max(0, crop / 2 - (high - low) / 3)
            slack = (abs(side - crop) + _BEYOND * crop) / 2
            starts.append(round(min(max(middle, side / 2 - slack), side / 2 + slack) - crop / 2))
        picture = _window(photo.picture(2 * self._side), sides, starts, crop)
        whole -= torch.tensor(starts * 2)
        corners = whole.clamp(0, crop)
        if self._mirrors and rng.random() < 0.5:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            corners[:, [0, 2]] = crop - corners[:, [2, 0]]
        visible, roles = box_area(corners) / box_area(whole).clamp(min=1e-6), photo.boxes.roles
        roles = roles.where((visible >= _VISIBLE) | (roles != Role.OBJECT), Role.IGNORED)
        return picture, Boxes(corners, photo.boxes.classes, roles, photo.boxes.weights)[visible > 0], photo

    def _stacked(self, drawn: list[tuple[Image.Image, Boxes, Labelled]]) -> Batch:
        pictures, boxes, photos = zip(*drawn, strict=True)
        background = torch.tensor([[photo.background] for photo in photos]).repeat(1, self._classes)
        for weights, photo in zip(background, photos, strict=True):
            weights[list(photo.closed)] = 1
        pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).float()
        return Batch(pixels, padded(boxes), background)


def padded(boxes: Sequence[Boxes]) -> Boxes:
    """(B, K, ...), where K is at least 1."""
    columns = zip(
        *(vars(one).values() for one in [*boxes, Boxes.of([([0] * 4, 0, Role.NONE, 0)])]), strict=True
    )
    return Boxes(*(pad_sequence(list(column), batch_first=True)[:-1] for column in columns))


def _window(source: Image.Image, sides: list[float], starts: list[int], crop: int) -> Image.Image:
    """A square at `starts` of the photo, once that is resized to `sides`."""
    picture = Image.new("RGB", (crop, crop), _GREY)
    left, top = (max(0, start) for start in starts)
    right, bottom = (min(int(side), start + crop) for side, start in zip(sides, starts, strict=True))
    if right > left and bottom > top:
        across, down = source.width / sides[0], source.height / sides[1]
        part = left * across, top * down, min(source.width, right * across), min(source.height, bottom * down)
        resized = source.resize((right - left, bottom - top), Image.Resampling.BILINEAR, part)
        picture.paste(resized, (left - starts[0], top - starts[1]))
    return picture


def _recoloured(pixels: Tensor, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    blur, *draws = torch.rand(4, len(pixels), 1, 1, 1, generator=generator)
    saturation, contrast, brightness = (1 + _COLOUR * (2 * draw - 1) for draw in draws)
    blurred = blur.flatten() < _BLURRED
    pixels[blurred] = avg_pool2d(pixels[blurred], 3, 1, 1, count_include_pad=False)
    mean, grey = pixels.mean((1, 2, 3), keepdim=True), pixels.mean(1, keepdim=True)
    gain = brightness * (1 + _TINT * torch.randn(len(pixels), 3, 1, 1, generator=generator))
    # Saturation, then contrast, then gain, in two passes over the pixels.
    offset = gain * (contrast * (1 - saturation) * grey + (1 - contrast) * mean)
    return pixels.mul_(gain * contrast * saturation).add_(offset).clamp_(0, 255)
