"""A small class-agnostic head on DETR's feature maps, for the objects that DETR calls background."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.ops import nms

from vocal.detectors.detr.network import DetrView
from vocal.support.cache import digest
from vocal.support.tensor_files import load_tensors, save_tensors

SHIPPED = Path(__file__).with_name("box_head.pt")
STRIDES = (8, 16, 32)
_KIND, _VERSION = "box head", 1
_WIDTH, _GROUPS = 64, 8
_CANDIDATES, _NMS_IOU = 4000, 0.5


def inputs_of(view: DetrView) -> list[Tensor]:
    """(C, H, W) for each stride."""
    return [*view.maps[:2], view.memory]


def places(maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The centre (P, 2) of every cell as (x, y) in the network's pixels, and its stride (P,)."""
    cells = [torch.cartesian_prod(*map(torch.arange, level.shape[1:])).flip(1) for level in maps]
    strides = torch.cat([torch.full((len(grid),), s) for grid, s in zip(cells, STRIDES, strict=True)])
    return ((torch.cat(cells) + 0.5) * strides[:, None]).to(maps[0].device), strides.to(maps[0].device)


class BoxHead(nn.Module):
    """Each cell gives a box and how well it fits. All strides share one tower, and so what it learns."""

    def __init__(self, network: str, channels: list[int]) -> None:
        super().__init__()
        self.network, self.channels = network, channels  # `Detr.weights`: it fits no other
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Dropout2d(0.2), nn.Conv2d(count, _WIDTH, 1), nn.GroupNorm(_GROUPS, _WIDTH))
            for count in channels
        )
        blocks = [
            nn.Sequential(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1), nn.GroupNorm(_GROUPS, _WIDTH), nn.ReLU())
            for _ in range(2)
        ]
        self.tower = nn.Sequential(*blocks, nn.Conv2d(_WIDTH, 5, 3, padding=1))

    def forward(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes (P, 4) in the network's pixels and logits (P,), in the order of `places`."""
        levels = [lateral(level[None]) for lateral, level in zip(self.laterals, maps, strict=True)]
        for fine in (1, 0):
            levels[fine] = levels[fine] + interpolate(
                levels[fine + 1], levels[fine].shape[2:], mode="bilinear"
            )
        found = torch.cat([self.tower(level)[0].flatten(1).T for level in levels])
        centres, strides = places(maps)
        reach = (found[:, :4] + 1).clamp(max=4).exp() * strides[:, None]
        return torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1), found[:, 4]

    @torch.no_grad()
    def propose(self, view: DetrView, count: int) -> Tensor:
        """(N, 5), best first: corners in [0, 1], then the expected fit."""
        boxes, logits = self(inputs_of(view))
        best = logits.topk(min(_CANDIDATES, len(logits))).indices
        boxes, fit = (boxes[best] / boxes.new_tensor(view.size * 2)).clamp(0, 1), logits[best].sigmoid()
        return torch.cat([boxes, fit[:, None]], 1)[nms(boxes, fit, _NMS_IOU)[:count]]

    @property
    def key(self) -> str:
        return digest(*(value.cpu().numpy().tobytes() for value in self.state_dict().values()))

    def packed(self) -> dict[str, Any]:
        state = {key: value.to("cpu", torch.float16) for key, value in self.state_dict().items()}
        return {"network": self.network, "channels": self.channels, "state": state}

    @classmethod
    def unpacked(cls, content: dict[str, Any]) -> "BoxHead":
        head = cls(content["network"], content["channels"])
        head.load_state_dict(content["state"])
        return head.eval()

    def save(self, path: Path) -> None:
        save_tensors(path, _KIND, _VERSION, self.packed())

    @classmethod
    def load(cls, path: Path) -> "BoxHead":
        return cls.unpacked(load_tensors(path, _KIND, _VERSION))
