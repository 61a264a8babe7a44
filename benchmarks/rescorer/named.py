"""Fields searched by names alone, for the network that calibrates names."""

import random
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torchvision.ops import box_iou

from benchmarks.rescorer.fields import Field
from benchmarks.rescorer.train import soft_targets, trained
from vocal.classes import GivenClass
from vocal.detectors.feature_cache import cached
from vocal.detectors.fewshot.by_name import name_inputs, zero_shot_parts
from vocal.detectors.fewshot.model import FewShotModel
from vocal.detectors.fewshot.rescorer import Weights, forward
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo

Named = dict[str, Any]
_ABSENT = 4  # names of other fields
_LEAST_SHARE, _NOISE = 0.004, 0.1


def named_photos(field: Field, other_names: list[str], model: FewShotModel) -> list[Named]:
    names = field.names + random.Random(field.names[0]).sample(other_names, _ABSENT)
    extract, photos = cached(model), []
    head = model.prepare(model.fit(Given(list(map(GivenClass, names))), None, extract))
    for photo in field.support + field.queries:
        (features,) = extract([Photo.of(photo.image)], head.plan)
        parts = zero_shot_parts(model.regions_of(features), head.weights.classes)
        objects = [photo.boxes[photo.classes == i] for i in range(len(names))]
        size = torch.tensor(photo.image.size)
        photos.append({"boxes": features.boxes, "size": size, "parts": parts, "objects": objects})
    return photos


def name_rows(photos: list[Named]) -> tuple[Tensor, ...]:
    """One field's inputs (N, F), targets (N,) and weights (N,). Unlikely rows are thinned and reweighted."""
    rows = []
    for photo in photos:
        inputs = name_inputs(photo["boxes"], photo["size"], *photo["parts"])
        overlaps = [pad(box_iou(photo["boxes"], own), (0, 1)).amax(1) for own in photo["objects"]]
        targets = soft_targets(torch.stack(overlaps, 1))
        chances = (3 * inputs[..., 0].sigmoid() + targets).clamp(_LEAST_SHARE, 1)
        kept = torch.rand_like(chances) < chances
        rows.append((inputs[kept], targets[kept], 1 / chances[kept]))
    return tuple(map(torch.cat, zip(*rows, strict=True)))


def train_names(
    fields: list[tuple[Tensor, ...]], shares: list[float], widths: list[int], steps: int
) -> Weights:
    """The output is added to the first input, the zero-shot logit."""
    inputs, targets, weights = map(torch.cat, zip(*fields, strict=True))
    drawn = [
        torch.full_like(own, share / len(own)) for (_, own, _), share in zip(fields, shares, strict=True)
    ]

    def loss_of(network: Weights, rows: Tensor) -> Tensor:
        noisy = inputs[rows] + _NOISE * network["spread"] * torch.randn(len(rows), inputs.shape[1])
        logits = inputs[rows, 0] + forward(network, noisy)[:, 0]
        return binary_cross_entropy_with_logits(logits, targets[rows], weights[rows])

    return trained(inputs, torch.cat(drawn), [*widths, 1], steps, loss_of)
