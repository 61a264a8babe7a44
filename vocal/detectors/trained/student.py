"""The network of the students in banks of version 3. It is only run; nothing trains it any more."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from vocal.detectors.trained.head import cell_centres
from vocal.detectors.trained.network import standardised
from vocal.encoders.fine import mobilenet
from vocal.encoders.folded import folded

_STRIDE, _WIDTH, _STAGES = 8, 64, (40, 112, 160)


def _block(kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(_WIDTH, _WIDTH, kernel, padding=kernel // 2, groups=_WIDTH, bias=False),
        nn.Conv2d(_WIDTH, _WIDTH, 1, bias=False),
        nn.BatchNorm2d(_WIDTH),
        nn.ReLU(inplace=True),
    )


class StudentNetwork(nn.Module):
    multiple = 32

    def __init__(self, classes: int) -> None:
        super().__init__()
        whole = folded(mobilenet(pretrained=False))
        self.frozen = nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:2])
        self.stages = nn.ModuleList([whole.blocks[2], nn.Sequential(*whole.blocks[3:5]), whole.blocks[5]])
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, _WIDTH, 1, bias=False), nn.BatchNorm2d(_WIDTH))
            for width in _STAGES
        )
        self.merges = nn.ModuleList([_block(3), _block(5), _block(5)])
        self.tower, self.outputs = _block(3), nn.Conv2d(_WIDTH, classes + 4, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) from 0 to 255 -> each cell's logits (B, N, C), and its box (B, N, 4) in pixels."""
        maps = [self.frozen(standardised(pixels))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        merged = self.merges[2](self.laterals[2](maps[3]))
        for level in (1, 0):
            lateral = self.laterals[level](maps[level + 1])
            merged = self.merges[level](lateral + interpolate(merged, lateral.shape[2:]))
        outputs = self.outputs(self.tower(merged)).float()
        centres, rows = cell_centres(outputs, _STRIDE), outputs.flatten(2).mT
        reach = _STRIDE * rows[..., -4:].clamp(max=5.0).exp()
        return rows[..., :-4], torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
