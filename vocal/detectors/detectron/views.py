"""A photo as the network sees it: resized, perhaps cropped and flipped."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

_LONGER_SIDE_RATIO = 1333 / 800


@dataclass(frozen=True)
class View:
    pixels: Tensor  # (3, H, W), RGB from 0 to 255
    scale: np.ndarray  # (2,), negative in x when flipped
    shift: np.ndarray  # (2,)

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return self.pixels.shape[1], self.pixels.shape[2]

    def points(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) in the photo -> in the view"""
        return points * self.scale + self.shift

    def boxes(self, boxes: np.ndarray) -> Tensor:
        """(N, 4) in the photo -> in the view, clipped to it"""
        ends = self.points(boxes.reshape(-1, 2, 2)).clip(0, self.size[::-1])
        return torch.tensor(np.hstack([ends.min(1), ends.max(1)]), dtype=torch.float32)


def fitted(photo: Image.Image, side: int, rng: np.random.Generator | None = None) -> View:
    """The shorter side becomes `side`, unless that makes the other too long. With `rng` it may flip."""
    factor = side * min(1 / min(photo.size), _LONGER_SIDE_RATIO / max(photo.size))
    width, height = (max(1, int(length * factor + 0.5)) for length in photo.size)
    return _view(photo, (width, height), (0, 0, width, height), rng is not None and rng.random() < 0.5)


def resized_crop(photo: Image.Image, side: int, scales: list[float], rng: np.random.Generator) -> View:
    """The longer side becomes `side` times a draw from `scales`; at most `side` x `side` of that is kept."""
    factor = rng.uniform(scales[0], scales[1]) * side / max(photo.size)
    width, height = (max(1, int(length * factor)) for length in photo.size)
    left, top = (int(max(0, length - side) * rng.random()) for length in (width, height))
    window = (left, top, min(width, left + side), min(height, top + side))
    return _view(photo, (width, height), window, rng.random() < 0.5)


def _view(photo: Image.Image, size: tuple[int, int], window: tuple[int, int, int, int], flip: bool) -> View:
    picture = photo.resize(size, Image.Resampling.BILINEAR).crop(window)
    scale, shift = np.divide(size, photo.size), -np.array(window[:2], dtype=float)
    if flip:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        scale[0], shift[0] = -scale[0], picture.width - shift[0]
    return View(torch.from_numpy(np.array(picture)).permute(2, 0, 1), scale, shift)


def clipped(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Boxes (N, 4) cut to (height, width)."""
    return boxes.clamp(min=0).minimum(boxes.new_tensor(size[::-1] * 2))


def rescaled(boxes: Tensor, input_size: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """Boxes (N, 4) in a view of (height, width) `input_size` -> in the photo."""
    return clipped(boxes * boxes.new_tensor([size[1] / input_size[1], size[0] / input_size[0]] * 2), size)
