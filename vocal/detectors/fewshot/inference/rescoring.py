"""From candidates to one box an object and class: the rescorer, then NMS with box voting."""

from typing import NamedTuple

import torch
from torch import Tensor

from vocal.detectors.fewshot.inference.by_class import class_max, class_sum, paired_iou, pairs
from vocal.detectors.fewshot.inference.candidates import Candidates
from vocal.detectors.fewshot.inference.context import shape_refund, usual_penalty
from vocal.detectors.fewshot.inference.weights import ramp, unproposed
from vocal.detectors.fewshot.rescorer import Weights, forward, moved
from vocal.detectors.fewshot.settings import DenseSettings, Settings
from vocal.detectors.selection import class_nms

_WELL_FRAMED = 0.55, 0.8  # the IoU of proposals with the examples, over which their margins come to count


class Scored(NamedTuple):
    """Boxes that each count for one class."""

    boxes: Tensor  # (N, 4), in the photo's pixels
    logits: Tensor  # (N,)
    classes: Tensor  # (N,), among the boxed ones


def rescored(candidates: Candidates, rescorer: Weights, size: Tensor, settings: Settings) -> Scored:
    """Each candidate, moved and with its logit. `size` (2,) is the photo's."""
    dense, outputs = settings.dense, forward(rescorer, candidates.inputs, candidates.priors)
    proposed = 1 - unproposed(candidates.proposed, dense)
    # The rescorer errs too on a new field, so where proposals are good, their head keeps a share.
    unlearnt = candidates.priors - dense.window_penalty * candidates.is_window
    logits = outputs[:, 0].lerp(unlearnt, dense.head_share * proposed)
    logits = logits + dense.name_weight * candidates.named - dense.rival_weight * candidates.outranked
    penalties = candidates.unusual * proposed
    logits = logits + shape_refund(
        penalties, usual_penalty(logits, penalties, settings.context), settings.context
    )
    kept = dense.margin_share * ramp(candidates.proposed, *_WELL_FRAMED) * (1 - candidates.is_window)
    boxes = moved(candidates.boxes, outputs[:, 1:].lerp(candidates.margins, kept[:, None]))
    return Scored(within(boxes, size), logits, candidates.classes)


def merged(found: Scored, count: int, settings: DenseSettings) -> Scored:
    """After NMS and box voting in each of `count` classes."""
    floors = class_max(found.logits, found.classes, count).clamp(max=settings.least_logit)
    likely = (found.logits >= floors[found.classes]).nonzero()[:, 0]
    torch._check(likely.shape[0] > 0)
    boxes, logits, classes = (part[likely] for part in found)
    kept = class_nms(boxes, logits, classes, settings.merged_iou)
    torch._check(kept.shape[0] > 0)
    rows, voters = pairs(classes[kept], classes, count)
    close = (~(paired_iou(boxes[kept][rows], boxes[voters]) <= settings.voting_iou)).nonzero()[:, 0]
    rows, voters = rows[close], voters[close]
    votes = (logits[voters].sigmoid() ** settings.voting_power).clamp(min=1e-20)
    shares = votes / class_sum(votes, rows, kept.shape[0])[rows]
    voted = torch.zeros_like(boxes[kept]).scatter_add(
        0, rows[:, None].expand(-1, 4), shares[:, None] * boxes[voters]
    )
    return Scored(voted, logits[kept] + settings.bias, classes[kept])


def snapped(
    found: Scored, candidates: Candidates, count: int, size: Tensor, settings: DenseSettings
) -> Scored:
    """Where OWL-ViT frames the examples closely, its box is better than any vote or move."""
    shares = settings.snap_share * ramp(candidates.proposed, *settings.snap_range)
    usable = ((shares > 0) & (candidates.is_window == 0)).nonzero()[:, 0]
    rows, others = pairs(found.classes, candidates.classes[usable], count)
    proposals, others, total = (
        moved(candidates.boxes, candidates.margins),
        usable[others],
        found.boxes.shape[0],
    )
    overlaps = paired_iou(found.boxes[rows], proposals[others])
    fits = (overlaps * candidates.priors.sigmoid()[others]).where(overlaps > settings.snap_iou, 0)
    best = class_max(fits, rows, total, 0)
    nearest = class_max(others.where(fits == best[rows], 0), rows, total, 0)
    boxes = found.boxes.lerp(proposals[nearest], (shares[nearest] * (best > 0))[:, None])
    return found._replace(boxes=within(boxes, size))


def within(boxes: Tensor, size: Tensor) -> Tensor:
    return boxes.clamp(min=0).minimum(size.repeat(2))
