"""A trained detector's network: a backbone, a prototype for each class, and a small dense head."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, normalize, pad

from vocal.detectors.trained.backbones import BACKBONES, Maps
from vocal.detectors.trained.head import WIDTH, Cells, DenseHead
from vocal.support.tensor_files import load_tensors

HEADS, HEADS_KIND = Path(__file__).with_name("heads.pt"), "pretrained heads"
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # ImageNet's
_DIRECTIONS, _LAYERS = ((0, 1), (1, 0), (1, 1), (1, -1)), 3  # with their opposites; in a coarse map


class Network(nn.Module):
    mean: Tensor  # (D, 1, 1), of the user's photos
    sizes: Tensor  # (C, 2), the mean `log_sizes` of each class's objects

    def __init__(self, architecture: str, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone = BACKBONES[architecture](pretrained)
        self.multiple = backbone.multiple  # of an input's sides
        affinities = 2 * len(_DIRECTIONS) * _LAYERS * len(backbone.distances)
        self.head, self.classes = (
            DenseHead(backbone, affinities + backbone.width),
            nn.Conv2d(WIDTH, classes, 1),
        )
        self.prototypes = nn.Parameter(torch.zeros(classes, backbone.matched))
        self.register_buffer("mean", torch.zeros(backbone.width, 1, 1))
        self.register_buffer("sizes", torch.zeros(classes, 2))
        for part in self.classes.parameters():
            nn.init.zeros_(part)
        if pretrained:
            self.head.load_state_dict(load_tensors(HEADS, HEADS_KIND, 1)[architecture])
        self.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> Cells:
        """(B, 3, H, W), from 0 to 255."""
        maps, matched = self.described(self.backbone(standardised(pixels))), self.backbone.matched
        likeness = conv2d(maps.coarse[:, -matched:], self.prototypes[..., None, None] / matched**0.5)
        return self.head(maps, likeness, self.sizes[None], self.classes)

    def centred(self, maps: Maps) -> Tensor:
        """The coarse map (B, D, H, W), centred and with a mean square of 1."""
        return normalize(maps.coarse - self.mean) * self.backbone.width**0.5

    def described(self, maps: Maps) -> Maps:
        """With the coarse map's affinities, then its centred features."""
        tokens = self.centred(maps)
        near = [one for distance in self.backbone.distances for one in _affinities(tokens.detach(), distance)]
        return Maps(torch.cat([*near, tokens], 1), maps.fine)


def _affinities(tokens: Tensor, distance: int) -> list[Tensor]:
    """(B, D, H, W) -> eight of (B, layers, H, W): how like each cell is to those around it.

    They show where an object ends, whatever it looks like.
    """
    rows, columns = tokens.shape[2:]

    def moved(padded: Tensor, down: int, across: int) -> Tensor:
        top, left = distance * (1 + down), distance * (1 + across)
        return padded[:, :, top : top + rows, left : left + columns]

    padded, result = pad(tokens, [distance] * 4), []
    for down, across in _DIRECTIONS:
        products = (tokens * moved(padded, down, across)).permute(0, 2, 3, 1)
        ahead = 3 * products.unflatten(3, (_LAYERS, -1)).mean(4).permute(0, 3, 1, 2) - 1
        result += [ahead, moved(pad(ahead, [distance] * 4, value=-1.0), -down, -across)]
    return result


def standardised(pixels: Tensor) -> Tensor:
    mean, spread = (pixels.new_tensor(values)[:, None, None] for values in (_MEAN, _SPREAD))
    return (pixels - mean) / spread
