"""A box's logit beside the other boxes of its photo, which share its light, its distance and its camera."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from torchvision.ops import box_area

from vocal.detectors.fewshot.settings import ContextSettings, Settings
from vocal.detectors.fewshot.windows import unproposed
from vocal.detectors.selection import intersections

_APART, _LOGIT_RANGE = 0.2, (-7.0, 1.0)


def usual_penalty(logits: Tensor, penalties: Tensor, settings: ContextSettings) -> Tensor:
    """What the prior on shapes takes from the photo's best boxes, of all its boxes' `penalties` (N,)."""
    best = (2 * (logits + settings.shape_refund * penalties)).softmax(0)
    return (best * penalties).sum().clamp(max=settings.most_refunded)


def shape_refund(penalties: Tensor, usual: Tensor, settings: ContextSettings) -> Tensor:
    """(N,). If the best boxes have an unusual size, the photo is from another distance than the examples."""
    return settings.shape_refund * penalties + penalties.minimum(usual)


def towards_alike(boxes: Tensor, features: Tensor, logits: Tensor, settings: ContextSettings) -> Tensor:
    """(N,): the change that moves each crop's logit (N,) towards those of other crops that look alike."""
    centred, areas = normalize(features - features.mean(0)), box_area(boxes)
    apart = intersections(boxes, boxes) < _APART * areas.minimum(areas[:, None])
    cosines = (centred @ centred.T).where(apart, -math.inf)
    # The added column keeps a crop that is like no other where it is.
    weights = (pad(cosines, (0, 1), value=settings.alike_cosine) / settings.temperature).softmax(1)[:, :-1]
    logits = logits.clamp(*_LOGIT_RANGE)
    return settings.alike_share * (weights * (logits - logits[:, None])).sum(1)


def scored(found: dict[int, Tensor], proposed: Tensor, settings: Settings) -> dict[int, Tensor]:
    """Each class's boxes and logits (N, 5) -> its boxes and scores. `proposed` (C,) is as in `Candidates`.

    Where a photo's best box is very sure, its wrong ones score high too. So a logit falls with its gap to
    the best. Windows' logits vary widely on true objects, so a class that relies on them is spared.
    """
    best, context, result = torch.cat(list(found.values()))[:, 4].max(), settings.context, {}
    for i, rows in found.items():
        gaps = (best - rows[:, 4]).clamp(max=context.widest_gap) - context.neutral_gap
        weight = context.gap_weight * (1 - unproposed(proposed[i], settings.dense))
        result[i] = torch.column_stack([rows[:, :4], (rows[:, 4] - weight * gaps).sigmoid()])
    return result
