"""Starting each class's prototype from its objects."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from vocal.detectors.trained.backbones import Maps
from vocal.detectors.trained.network import Network, cell_centres, standardised
from vocal.support.draws import evenly
from vocal.support.runtime import Runtime
from vocal.training.crops import Crops
from vocal.training.labels import Boxes, Role

_CROPS, _FEWEST_A_CLASS, _BATCH = 48, 3, 12


def _object_features(tokens: Tensor, boxes: Boxes, patch: int) -> Tensor:
    """Maps (B, D, H, W) -> (B, K, D): the mean about each box's middle."""
    corners = boxes.corners[:, :, None]
    spreads = ((corners[..., 2:] - corners[..., :2]) / 4).clamp(min=patch / 2)
    offsets = (cell_centres(tokens, patch) - (corners[..., :2] + corners[..., 2:]) / 2) / spreads
    return (-offsets.square().sum(3) / 2).softmax(2) @ tokens.flatten(2).mT


@torch.no_grad()
def start_prototypes(network: Network, crops: Crops, runtime: Runtime) -> None:
    each = max(_FEWEST_A_CLASS, _CROPS // len(crops.by_class))
    chosen = [one for listed in crops.by_class.values() for one in evenly(listed, each)]

    def encoded(start: int) -> tuple[Maps, Boxes]:
        batch = crops.plain(chosen[start : start + _BATCH]).to(runtime.device)
        with runtime.autocast():
            return network.backbone(standardised(batch.pixels)), batch.boxes

    set_prototypes(network, map(encoded, range(0, len(chosen), _BATCH)))


@torch.no_grad()
def set_prototypes(network: Network, batches: Iterable[tuple[Maps, Boxes]]) -> None:
    backbone, count = network.backbone, len(network.prototypes)
    sums, totals, means = torch.zeros_like(network.prototypes), network.prototypes.new_zeros(count, 1), []
    for maps, boxes in batches:
        tokens = maps.coarse[:, -backbone.matched :].float()
        members = one_hot(boxes.classes, count) * (boxes.weights * (boxes.roles == Role.OBJECT))[..., None]
        sums += (members.mT @ _object_features(tokens, boxes, backbone.patch)).sum(0)
        totals += members.sum((0, 1))[:, None]
        means.append(tokens.mean((2, 3)))
    network.mean[:, 0, 0] = mean = torch.cat(means).mean(0)
    # A class without an object starts at a direction that nothing matches.
    network.prototypes.copy_(normalize(torch.where(totals > 0, sums / totals - mean, torch.ones_like(sums))))
