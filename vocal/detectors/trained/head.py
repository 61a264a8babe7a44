"""The dense head: boxes and logits at twice the resolution of a backbone's map."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, relu

from vocal.detectors.trained.backbones import Backbone, Maps

WIDTH = 96
_SHARPNESS, _POOLS, _USUAL_PIXELS = 6.0, (3, 7), 56


class Cells(NamedTuple):
    logits: Tensor  # (B, N, C)
    boxes: Tensor  # (B, N, 4), in the input's pixels
    centres: Tensor  # (N, 2), as x and y
    stride: float


def _conv(inputs: int, dilation: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, WIDTH, 3, padding=dilation, dilation=dilation), nn.ReLU())


class DenseHead(nn.Module):
    """It knows no class, so one that is pretrained serves any.

    It has no norm over places, which would treat a crop and a whole photo differently.
    """

    def __init__(self, backbone: Backbone, inputs: int) -> None:
        super().__init__()
        self._patch, step = backbone.patch, backbone.fine_step
        self.mix, self.likeness = nn.Conv2d(inputs, WIDTH, 1), nn.Conv2d(3, WIDTH, 3, padding=1)
        self.coarse = nn.ModuleList(_conv(WIDTH, dilation) for dilation in backbone.dilations)
        self.up = nn.ConvTranspose2d(WIDTH, WIDTH, 2, 2)
        self.fine = nn.Sequential(nn.Conv2d(backbone.fine_width, 32, step, step), nn.ReLU(), _conv(32))
        self.tower = nn.Sequential(_conv(WIDTH), _conv(WIDTH))
        # Four sides, a logit for being a centre, and a weight for the likeness at each size of pooling.
        starts = [0.4, 0.4, 0.4, 0.4, -6.0, 0.6, *(0.2 for _ in _POOLS)]
        self.outputs = nn.Conv2d(WIDTH, len(starts), 3, padding=1)
        nn.init.normal_(self.outputs.weight, std=0.003)
        self.outputs.bias = nn.Parameter(torch.tensor(starts))

    def forward(self, maps: Maps, likeness: Tensor, sizes: Tensor, classes: nn.Module | None = None) -> Cells:
        """`likeness` (B, C, h, w) is that of the coarse map to the prototypes, and `classes` corrects it.

        `sizes` (B or 1, C, 2) are those of `log_sizes`, for each class. They tell a whole from its parts.
        """
        shares = (_SHARPNESS * likeness).softmax(1)
        usual = [(shares * one[..., None, None]).sum(1, keepdim=True) for one in sizes.unbind(2)]
        matches = torch.cat([likeness.amax(1, keepdim=True), *usual], 1)
        mixed = self.mix(maps.coarse) + self.likeness(2 * matches)
        for block in self.coarse:
            mixed = mixed + block(mixed)
        features = self.tower(relu(self.up(mixed) + self.fine(maps.fine)))
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 would move a side by pixels
            features, likeness = features.float(), likeness.float()
            reach, logits, *weights = self.outputs(features).split([4, 1, 1, *(1 for _ in _POOLS)], 1)
            # A large object's class shows over many cells, and a small one's in one.
            pooled = [likeness, *(avg_pool2d(likeness, size, 1, size // 2) for size in _POOLS)]
            for weight, one in zip(weights, pooled, strict=True):
                logits = logits + _SHARPNESS * weight * interpolate(one, scale_factor=2.0, mode="bilinear")
            logits = logits + classes(features) if classes else logits
        centres = cell_centres(features, self._patch / 2)
        reach = self._patch * reach.flatten(2).mT.clamp(max=4.0).exp()
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
        return Cells(logits.flatten(2).mT, boxes, centres, self._patch / 2)


def log_sizes(corners: Tensor) -> Tensor:
    """(..., 4) in an input's pixels -> (..., 2): the logarithms of width and height."""
    return ((corners[..., 2:] - corners[..., :2]).clamp(min=1) / _USUAL_PIXELS).log()


def cell_centres(maps: Tensor, stride: float) -> Tensor:
    """(..., H, W) -> (H * W, 2), as x and y in pixels."""
    ys, xs = ((torch.arange(count, device=maps.device) + 0.5) * stride for count in maps.shape[-2:])
    return torch.stack(torch.broadcast_tensors(xs[None], ys[:, None]), 2).flatten(0, 1)
