"""A trained detector's network: a backbone, a cosine prototype for each class, and a small dense head."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, normalize

from vocal.detectors.trained.backbones import BACKBONES, Backbone, Maps
from vocal.support.tensor_files import load_tensors

HEADS, HEADS_KIND = Path(__file__).with_name("heads.pt"), "pretrained heads"
_WIDTH, _SHARPNESS = 96, 6.0
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # ImageNet's


class Cells(NamedTuple):
    logits: Tensor  # (B, N, C)
    boxes: Tensor  # (B, N, 4), in the input's pixels
    centres: Tensor  # (N, 2), as x and y
    stride: float


def _conv(inputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, _WIDTH, 3, padding=1, bias=False), nn.GroupNorm(8, _WIDTH), nn.GELU()
    )


class DenseHead(nn.Module):
    """It knows no class, so one that is pretrained serves any."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self._patch = backbone.patch
        self.mix, self.likeness = nn.Conv2d(backbone.width, _WIDTH, 1), nn.Conv2d(1, _WIDTH, 3, padding=1)
        self.coarse, self.up = _conv(_WIDTH), nn.ConvTranspose2d(_WIDTH, _WIDTH, 2, 2)
        step = backbone.fine_step
        self.fine = nn.Sequential(nn.Conv2d(backbone.fine_width, 32, step, step), nn.GELU(), _conv(32))
        self.tower = nn.Sequential(_conv(_WIDTH), _conv(_WIDTH))
        self.outputs, self.gain = nn.Conv2d(_WIDTH, 5, 3, padding=1), nn.Parameter(torch.tensor(1.0))
        nn.init.normal_(self.outputs.weight, std=0.003)
        self.outputs.bias = nn.Parameter(torch.tensor([0.4, 0.4, 0.4, 0.4, -5.0]))

    def forward(self, maps: Maps, cosines: Tensor, classes: nn.Module) -> Cells:
        """`cosines` (B, C, h, w) are those of the coarse map to the prototypes. `classes` corrects them."""
        mixed = self.mix(maps.coarse) + self.likeness(4 * cosines.amax(1, keepdim=True))
        features = self.tower(self.up(mixed + self.coarse(mixed)) + self.fine(maps.fine))
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 would move a side by pixels
            features = features.float()
            reach, centred = self.outputs(features).split([4, 1], 1)
            logits = centred + _SHARPNESS * self.gain * interpolate(
                cosines.float(), scale_factor=2.0, mode="bilinear"
            )
            logits = logits + classes(features)
        centres = cell_centres(features, self._patch / 2)
        reach = self._patch * reach.flatten(2).mT.clamp(max=4.0).exp()
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
        return Cells(logits.flatten(2).mT, boxes, centres, self._patch / 2)


class Network(nn.Module):
    mean: Tensor  # (D, 1, 1), of the user's photos

    def __init__(self, architecture: str, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = BACKBONES[architecture](pretrained)
        self.multiple = self.backbone.multiple  # of an input's sides
        self.head, self.classes = DenseHead(self.backbone), nn.Conv2d(_WIDTH, classes, 1)
        self.prototypes = nn.Parameter(torch.zeros(classes, self.backbone.matched))
        self.register_buffer("mean", torch.zeros(self.backbone.matched, 1, 1))
        for part in self.classes.parameters():
            nn.init.zeros_(part)
        if pretrained:
            self.head.load_state_dict(load_tensors(HEADS, HEADS_KIND, 1)[architecture])
        self.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> Cells:
        """(B, 3, H, W), from 0 to 255."""
        return self.cells(self.backbone(standardised(pixels)))

    def cells(self, maps: Maps) -> Cells:
        directions = normalize(maps.coarse[:, -self.backbone.matched :] - self.mean)
        return self.head(maps, conv2d(directions, normalize(self.prototypes)[..., None, None]), self.classes)


def standardised(pixels: Tensor) -> Tensor:
    mean, spread = (pixels.new_tensor(values)[:, None, None] for values in (_MEAN, _SPREAD))
    return (pixels - mean) / spread


def cell_centres(maps: Tensor, stride: float) -> Tensor:
    """(..., H, W) -> (H * W, 2), as x and y in pixels."""
    ys, xs = ((torch.arange(count, device=maps.device) + 0.5) * stride for count in maps.shape[-2:])
    return torch.stack(torch.broadcast_tensors(xs[None], ys[:, None]), 2).flatten(0, 1)
