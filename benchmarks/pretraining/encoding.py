"""Crops of one dataset as the frozen backbone describes them, kept in a file."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vocal.detectors.trained.backbones import Maps
from vocal.detectors.trained.network import Network
from vocal.support.runtime import Runtime
from vocal.support.tensor_files import save_tensors
from vocal.training.crops import Crops, padded
from vocal.training.labels import Boxes, Labelled, Role
from vocal.training.prototypes import centre, covariance_of, encoded, object_features, whitening_for

_STEPS = 16, 32  # to a unit of the coarse map and of the fine one, in eight bits
_ANYWHERE, _CENTRED_ON = 0.1, 32


@dataclass(frozen=True)
class Encoded:
    coarse: Tensor  # (N, h, w, D)
    fine: Tensor  # (N, H, W, D')
    boxes: Boxes  # (N, K, ...)
    photos: Tensor  # (N,): which each crop is from
    objects: Tensor  # (M, 2): the photo and the class of each object in the crops
    features: Tensor  # (M, 2, matched): its mean feature, plain and whitened

    def maps(self, row: int, dtype: torch.dtype) -> Maps:
        parts = zip((self.coarse, self.fine), _STEPS, strict=True)
        return Maps(*(part[row].to(dtype).div_(steps) for part, steps in parts))

    def save(self, path: Path) -> None:
        save_tensors(path, "encoded crops", 1, {"content": vars(self) | {"boxes": vars(self.boxes)}})

    @classmethod
    def load(cls, path: Path) -> "Encoded":
        content = torch.load(path, weights_only=True, mmap=True)["content"]
        return cls(**content | {"boxes": Boxes(**content["boxes"])})


@torch.no_grad()
def encode(network: Network, photos: list[Labelled], side: int, count: int, runtime: Runtime) -> Encoded:
    """`count` crops, from each photo with an object in turn."""
    backbone, photos = network.backbone, [one for one in photos if len(one.boxes.objects.classes)]
    owners = torch.arange(count) % len(photos)

    def crop(seed: int) -> tuple[Maps, Boxes]:
        batch = Crops([photos[owners[seed]]], 1, side, backbone.crop, True).batch(1, seed, _ANYWHERE)
        return encoded(network, batch, runtime), batch.boxes

    first = [crop(seed) for seed in range(min(count, _CENTRED_ON))]
    centre(network, [maps for maps, _ in first])
    rounded, boxes, objects, means, covariances = [], [], [], [], []
    for seed in range(count):
        maps, own = first[seed] if seed < len(first) else crop(seed)
        maps = Maps(*(part.float().cpu() for part in network.described(maps)))
        parts = zip(maps, _STEPS, strict=True)
        rounded.append([(part[0].permute(1, 2, 0) * n).round().clamp(-127, 127).char() for part, n in parts])
        matched, whole = maps.coarse[:, -backbone.matched :], own.roles == Role.OBJECT
        covariances += [covariance_of(matched)] if seed < len(first) else []
        means.append(object_features(matched, own, backbone.patch)[whole])
        objects.append(torch.stack([owners[seed].expand(len(means[-1])), own.classes[whole]], 1))
        boxes.append(own[own.roles != Role.NONE])
    coarse, fine = map(torch.stack, zip(*rounded, strict=True))
    plain = torch.cat(means)
    features = torch.stack([plain, plain @ whitening_for(torch.stack(covariances).mean(0))], 1)
    return Encoded(coarse, fine, padded(boxes), owners, torch.cat(objects), features)
