"""A box's logit beside the other boxes of its photo, which share its light, its distance and its camera."""

import math

from torch import Tensor
from torch.nn.functional import normalize, pad
from torchvision.ops import box_area

from vocal.detectors.fewshot.inference.weights import unproposed
from vocal.detectors.fewshot.settings import ContextSettings, Settings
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


def gap_penalties(logits: Tensor, proposed: Tensor, settings: Settings) -> Tensor:
    """(N,). `proposed` (N,) is that of each box's class, as in `DenseHeads`.

    Where a photo's best box is very sure, its wrong ones score high too. So a logit falls with its gap to
    the best. Windows' logits vary widely on true objects, so a class that relies on them is spared.
    """
    gaps = (logits.max() - logits).clamp(max=settings.context.widest_gap) - settings.context.neutral_gap
    return settings.context.gap_weight * (1 - unproposed(proposed, settings.dense)) * gaps
