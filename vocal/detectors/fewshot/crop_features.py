"""MobileNetV3's features of boxes that are cut from the photo and resized, as in R-CNN.

They show an object at one size whatever its size in the photo, and in more detail than the photo's maps do.
The network is frozen: fine-tuning it gained a point of AP50, at 37 seconds a fit.
"""

import math
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, normalize
from torchvision.ops import clip_boxes_to_image, roi_align

from vocal.encoders.fine import mobilenet
from vocal.encoders.folded import folded

MIRRORED = slice(2, 4)  # among an example's crops
_SIDE, _CONTEXT, _CHANNELS, _GRID = 96, 1.5, 112, 6
_LONGEST_SIDE, _LEAST_PIXELS = 2048, 4.0
_MEAN, _SPREAD = (123.7, 116.3, 103.5), 57.6  # ImageNet's
_CLOSE, _JITTERED, _RANDOM = 5, 19, 7
_CLOSE_REACH, _JITTER_REACH, _RANDOM_REACH = 0.05, (0.08, 0.5), 0.3
_BLURRED, _BLURRED_SIDE, _GAINS = slice(4, 6), 24, (0.7, 1.2)


class CropNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        whole = folded(mobilenet())
        self.early, self.late = nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:5]), whole.blocks[5:]
        self.eval().requires_grad_(False)

    def forward(self, crops: Tensor) -> Tensor:
        """(N, 3, S, S) -> (N, F): the map at stride 16, then the last layer's mean, each of unit length."""
        grid = self.early(crops.to(next(self.parameters()).device, memory_format=torch.channels_last))
        return torch.cat([normalize(grid.flatten(1)), normalize(self.late(grid).mean((2, 3)))], 1).to(
            crops.device
        )


@cache
def crop_network(device: torch.device) -> CropNetwork:
    return CropNetwork().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def reduction_for(size: tuple[int, int]) -> int:
    return math.ceil(max(size) / _LONGEST_SIDE)


def centred(pixels: Tensor) -> Tensor:
    """Bytes (H, W, 3) -> (1, 3, H, W), in which 0 is grey. A crop has that beyond the photo's edge."""
    planes = pixels.permute(2, 0, 1)[None].contiguous().float()
    return planes.sub_(planes.new_tensor(_MEAN)[:, None, None]).div_(_SPREAD)


def crops_of(pixels: Tensor, boxes: Tensor) -> Tensor:
    """`centred` pixels and boxes (N, 4) in them -> (N, 3, S, S)"""
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = (boxes[:, 2:] - boxes[:, :2]).clamp(min=_LEAST_PIXELS) * _CONTEXT / 2
    regions = torch.cat([torch.zeros_like(boxes[:, :1]), middles - reach, middles + reach], 1)
    return roi_align(pixels, regions, _SIDE, sampling_ratio=2, aligned=True)


class PhotoCrops:
    def __init__(self, image: Image.Image, device: torch.device, home: torch.device | str = "cpu") -> None:
        """The network runs on `device`. The pixels, the boxes and the results are at `home`."""
        self._size, self._factor, self._network = image.size, reduction_for(image.size), crop_network(device)
        self._pixels = centred(torch.from_numpy(np.array(image.reduce(self._factor))).to(home))

    def __call__(self, boxes: Tensor) -> Tensor:
        """(N, 4) in the photo's pixels -> (N, F)"""
        return self._network(crops_of(self._pixels, boxes / self._factor))

    def of_example(self, box: Tensor, augmented: bool) -> dict[str, Tensor]:
        """`crop` (F,) of the box (4,). `augmented` adds `crops` (N, F) of `crop_boxes` (N, 4).

        Those are the box, close copies that are also mirrored or blurred, jittered ones, and random ones.
        """
        if not augmented:
            return {"crop": _in_bytes(self(box[None]))[0]}
        boxes = _boxes_about(box, self._size)
        crops = crops_of(self._pixels, boxes / self._factor)
        crops[MIRRORED] = crops[MIRRORED].flip(3)
        blurred = interpolate(
            interpolate(crops[_BLURRED], _BLURRED_SIDE, mode="area"), _SIDE, mode="bilinear"
        )
        crops[_BLURRED] = blurred * torch.tensor(_GAINS)[:, None, None, None]
        rows = _in_bytes(self._network(crops))
        return {"crop": rows[0].clone(), "crop_boxes": boxes, "crops": rows}


def parts_of(features: Tensor) -> tuple[Tensor, list[Tensor]]:
    """(N, F) -> the map, which tells where the object is, and three coarser views, which tell what it is."""
    flat, last = features.float().tensor_split([_CHANNELS * _GRID**2], 1)
    grid = flat.unflatten(1, (_CHANNELS, _GRID, _GRID))
    coarse = avg_pool2d(grid, 2).flatten(1), grid[..., 1:-1, 1:-1].mean((2, 3)), last
    return normalize(flat), [normalize(part) for part in coarse]


def _in_bytes(features: Tensor) -> Tensor:
    """`parts_of` undoes each part's scale."""
    parts = features.tensor_split([_CHANNELS * _GRID**2], 1)
    scaled = [127 * part / part.abs().amax(1, keepdim=True).clamp(min=1e-9) for part in parts]
    return torch.cat(scaled, 1).round().to(torch.int8)


def _boxes_about(box: Tensor, size: tuple[int, int]) -> Tensor:
    random, sides = torch.Generator().manual_seed(int(box.sum())), box[2:] - box[:2]
    reaches = [
        0.0,
        *[_CLOSE_REACH] * _CLOSE,
        *torch.linspace(*_JITTER_REACH, _JITTERED),
        *[_RANDOM_REACH] * _RANDOM,
    ]
    noise = torch.tensor(reaches)[:, None] * torch.randn(len(reaches), 5, generator=random)
    middles = (box[:2] + box[2:]) / 2 + sides * noise[:, :2]
    middles[-_RANDOM:] = torch.rand(_RANDOM, 2, generator=random) * torch.tensor(size)
    halves = sides / 2 * (noise[:, 2:3] + 0.6 * noise[:, 3:]).exp()
    return clip_boxes_to_image(torch.cat([middles - halves, middles + halves], 1), size[::-1])
