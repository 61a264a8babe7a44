"""MobileNetV3, a light feature pyramid, and a dense head at one stride."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from vocal.encoders.fine import mobilenet
from vocal.encoders.folded import folded

STRIDE, _MULTIPLE = 8, 32
_WIDTH, _STAGES, _PRIOR = 64, (40, 112, 160), 0.01
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # ImageNet's


def input_size(height: Any, width: Any, side: int) -> tuple[Any, Any]:
    """For a photo whose longer side becomes `side`. The sizes may be symbolic."""
    longer = torch.sym_max(height, width)
    rows, columns = (
        _MULTIPLE * torch.sym_max(1, (own * side // longer + _MULTIPLE // 2) // _MULTIPLE)
        for own in (height, width)
    )
    return rows, columns


def resized(image: Tensor, side: int) -> Tensor:
    """Bytes (H, W, 3) -> (1, 3, h, w) from 0 to 255. It does not antialias, which few runtimes can."""
    return interpolate(
        image[None].permute(0, 3, 1, 2).float(),
        input_size(image.shape[0], image.shape[1], side),
        mode="bilinear",
    )


def _block(kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(_WIDTH, _WIDTH, kernel, padding=kernel // 2, groups=_WIDTH, bias=False),
        nn.Conv2d(_WIDTH, _WIDTH, 1, bias=False),
        nn.BatchNorm2d(_WIDTH),
        nn.ReLU(inplace=True),
    )


class StudentNetwork(nn.Module):
    def __init__(self, classes: int, pretrained: bool) -> None:
        super().__init__()
        whole = folded(mobilenet(pretrained))
        self.frozen = nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:2]).requires_grad_(False)
        self.stages = nn.ModuleList([whole.blocks[2], nn.Sequential(*whole.blocks[3:5]), whole.blocks[5]])
        self.stages[0].requires_grad_(False)
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, _WIDTH, 1, bias=False), nn.BatchNorm2d(_WIDTH))
            for width in _STAGES
        )
        self.merges = nn.ModuleList([_block(3), _block(5), _block(5)])
        self.tower, self.outputs = _block(3), nn.Conv2d(_WIDTH, classes + 4, 1)
        nn.init.normal_(self.outputs.weight, std=0.01)
        self.outputs.bias = nn.Parameter(torch.tensor([math.log(_PRIOR)] * classes + [1.0] * 4))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) from 0 to 255 -> each cell's logits (B, N, C), and its box (B, N, 4) in pixels."""
        mean, spread = (pixels.new_tensor(values)[:, None, None] for values in (_MEAN, _SPREAD))
        maps = [self.frozen((pixels - mean) / spread)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        merged = self.merges[2](self.laterals[2](maps[3]))
        for level in (1, 0):
            lateral = self.laterals[level](maps[level + 1])
            merged = self.merges[level](lateral + interpolate(merged, lateral.shape[2:]))
        outputs = self.outputs(self.tower(merged)).float()
        centres, rows = cell_centres(outputs.shape[2], outputs.shape[3], pixels.device), outputs.flatten(2).mT
        reach = STRIDE * rows[..., -4:].clamp(max=5.0).exp()
        return rows[..., :-4], torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows * columns, 2), as x and y in pixels."""
    ys, xs = ((torch.arange(count, device=device) + 0.5) * STRIDE for count in (rows, columns))
    return torch.stack(torch.broadcast_tensors(xs[None], ys[:, None]), 2).flatten(0, 1)
