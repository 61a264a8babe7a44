"""Starting each class from its objects: its usual size, and its prototype by linear discriminant analysis."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from vocal.detectors.trained.backbones import Maps
from vocal.detectors.trained.head import cell_centres, log_sizes
from vocal.detectors.trained.network import Network, standardised
from vocal.support.draws import evenly
from vocal.support.runtime import Runtime
from vocal.training.crops import Batch, Crops
from vocal.training.labels import Boxes, Role

_CROPS, _FEWEST_A_CLASS, _BATCH, _HELD_BATCHES = 48, 3, 4, 12
_SHRINKAGE = 15.0  # beside a mean variance of 1


def object_features(features: Tensor, boxes: Boxes, patch: int) -> Tensor:
    """Maps (B, D, H, W) -> (B, K, D): the mean about each box's middle."""
    corners = boxes.corners[:, :, None]
    spreads = ((corners[..., 2:] - corners[..., :2]) / 4).clamp(min=patch / 2)
    offsets = (cell_centres(features, patch) - (corners[..., :2] + corners[..., 2:]) / 2) / spreads
    return (-offsets.square().sum(3) / 2).softmax(2) @ features.flatten(2).mT


def covariance_of(features: Tensor) -> Tensor:
    """Centred maps (B, D, H, W) -> (D, D)"""
    rows = features.movedim(1, -1).flatten(0, 2)
    return rows.mT @ rows / len(rows)


def whitening_for(covariance: Tensor) -> Tensor:
    return torch.linalg.inv(covariance.cpu() + _SHRINKAGE * torch.eye(len(covariance))).to(covariance)


def prototypes_for(means: Tensor, whitened: Tensor) -> Tensor:
    """From each class's mean feature (C, D). Its likeness to the prototype is 1, and 0 without objects."""
    return whitened * means.shape[-1] ** 0.5 / (whitened * means).sum(-1, keepdim=True).clamp(min=1e-6)


@torch.no_grad()
def encoded(network: Network, batch: Batch, runtime: Runtime) -> Maps:
    with runtime.autocast():
        maps: Maps = network.backbone(standardised(batch.pixels.to(runtime.device)))
    return maps


def centre(network: Network, maps: Sequence[Maps]) -> None:
    network.mean[:, 0, 0] = torch.cat([one.coarse.float().mean((2, 3)) for one in maps]).mean(0)


@torch.no_grad()
def start_prototypes(network: Network, crops: Crops, runtime: Runtime) -> None:
    each = max(_FEWEST_A_CLASS, _CROPS // len(crops.by_class))
    chosen = [one for listed in crops.by_class.values() for one in evenly(listed, each)]
    batches = [chosen[start : start + _BATCH] for start in range(0, len(chosen), _BATCH)]

    def seen(place: int) -> tuple[Boxes, Maps]:
        batch = crops.plain(batches[place])
        return batch.boxes.to(runtime.device), encoded(network, batch, runtime)

    # Only so many maps are held at once, however many classes there are.
    held = {place: seen(place) for place in evenly(range(len(batches)), _HELD_BATCHES)}
    centre(network, [maps for _, maps in held.values()])
    backbone, (count, width) = network.backbone, network.prototypes.shape
    sums, totals, covariance = (
        network.mean.new_zeros(shape) for shape in ((count, width + 2), (count, 1), (width, width))
    )
    for place, objects in enumerate(batches):
        boxes, maps = held.pop(place) if place in held else seen(place)
        features = network.centred(maps)[:, -width:].float()
        members = one_hot(boxes.classes, count) * (boxes.weights * (boxes.roles == Role.OBJECT))[..., None]
        own = torch.cat([object_features(features, boxes, backbone.patch), log_sizes(boxes.corners)], 2)
        sums += (members.mT @ own).sum(0)
        totals += members.sum((0, 1))[:, None]
        covariance += covariance_of(features) * len(objects) / len(chosen)
    means, network.sizes[:] = (sums / totals.clamp(min=1e-6)).split(width, 1)
    network.prototypes.copy_(prototypes_for(means, means @ whitening_for(covariance)))
