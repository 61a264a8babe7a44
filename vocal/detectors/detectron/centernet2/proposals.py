"""The first stage: a class-agnostic heat map, and a box at each of its cells."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.ops import nms

STRIDES = (8, 16, 32, 64, 128)
_WIDTH = 256
_MIN_HEAT = 1e-4
_NMS_IOU = 0.9


@dataclass(frozen=True)
class Grid:
    """The cells of all levels of a padded batch, ordered by level, row and column."""

    points: Tensor  # (L, 2) as (x, y) in pixels
    levels: Tensor  # (L,)
    strides: Tensor  # (L,)

    @classmethod
    def over(cls, height: int, width: int, device: torch.device) -> "Grid":
        points = [
            torch.cartesian_prod(torch.arange(0, height, stride), torch.arange(0, width, stride)).flip(1)
            + stride / 2
            for stride in STRIDES
        ]
        levels = torch.repeat_interleave(torch.tensor([len(cells) for cells in points]))
        return cls(torch.cat(points).to(device), levels.to(device), torch.tensor(STRIDES)[levels].to(device))


class _Scale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, values: Tensor) -> Tensor:
        return values * self.scale


class HeatHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        convolutions = [nn.Conv2d(_WIDTH, width, 3, padding=1) for width in (*[_WIDTH] * 4, 4, 1)]
        for convolution, bias in zip(convolutions, (0, 0, 0, 0, 8, -math.log(99)), strict=True):
            nn.init.normal_(convolution.weight, std=0.01)
            nn.init.constant_(convolution.get_parameter("bias"), bias)
        *tower, self.bbox_pred, self.agn_hm = convolutions
        self.bbox_tower = nn.Sequential(
            *(layer for conv in tower for layer in (conv, nn.GroupNorm(32, _WIDTH), nn.ReLU()))
        )
        self.scales = nn.ModuleList(_Scale() for _ in STRIDES)

    def forward(self, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Five maps -> heat logits (B, L), and distances (B, L, 4) to left, top, right, bottom in strides."""
        logits, distances = [], []
        for level, scale in zip(features, self.scales, strict=True):
            tower = self.bbox_tower(level)
            logits.append(self.agn_hm(tower).flatten(1))
            distances.append(scale(self.bbox_pred(tower)).relu().flatten(2).mT)
        return torch.cat(logits, 1), torch.cat(distances, 1)


@torch.no_grad()
def decode(
    logits: Tensor, distances: Tensor, grid: Grid, per_level: int, count: int
) -> tuple[Tensor, Tensor]:
    """One photo's (L,) and (L, 4) -> unclipped boxes (N, 4) and scores (N,), best first.

    N is at most `count`, but for ties at the cut.
    """
    heat, chosen = logits.sigmoid(), []
    for level in range(len(STRIDES)):
        cells = ((grid.levels == level) & (heat > _MIN_HEAT)).nonzero()[:, 0]
        chosen.append(cells[heat[cells].topk(min(per_level, len(cells))).indices])
    cells = torch.cat(chosen)
    reach = distances[cells] * grid.strides[cells, None]
    low = grid.points[cells] - reach[:, :2]
    boxes = torch.cat([low, (grid.points[cells] + reach[:, 2:]).maximum(low + 0.01)], 1)
    scores = heat[cells].sqrt()
    kept = nms(boxes, scores, _NMS_IOU)
    if len(kept) > count:
        kept = kept[scores[kept] >= scores[kept[count - 1]]]
    return boxes[kept], scores[kept]
