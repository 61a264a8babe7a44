"""The boxed classes' candidates in a photo, each with the features that the rescorer reads.

A class's candidates are the proposals that its linear head ranks best, and its windows. No feature says which
class or field it is, so one rescorer serves all.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_area

from vocal.detectors.fewshot.inference.by_class import class_max
from vocal.detectors.fewshot.inference.maps import PhotoMaps, best_of_others
from vocal.detectors.fewshot.inference.weights import BoxedClasses, DenseBatch, Weights, ramp, unproposed
from vocal.detectors.fewshot.inference.windows import EXEMPLAR, RIVAL, TOKEN, WindowSearch, box_sides
from vocal.detectors.fewshot.pooling import pooled
from vocal.detectors.fewshot.scoring import (
    Regions,
    head_logits,
    name_logits,
    shape_logits,
    shapes_of,
    starting_logits,
)
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.selection import intersections

SIDE_FEATURES = 8
_GRID_BINS, _GRID_CONTEXT = 6, 1.5
_PRIOR_WEIGHT, _WINDOW_PRIOR, _PATTERN_WEIGHT = 0.7, -3.0, 6.0
_SAME_IOU, _NAME_SLACK, _UNPROPOSED_NAME = 0.5, 0.5, -2.5


class Candidates(NamedTuple):
    boxes: Tensor  # (N, 4), in the photo's pixels
    classes: Tensor  # (N,), among the boxed ones
    inputs: Tensor  # (N, F): `SIDE_FEATURES` times left, top, right and bottom; scalars; the class's facts
    priors: Tensor  # (N,), the logits that the rescorer corrects
    is_window: Tensor  # (N,)
    outranked: Tensor  # (N,): by how much another class's head beats this one's on the box
    named: Tensor  # (N,): OWL-ViT's logit for the name, beside that on the examples; 0 if it misses those
    unusual: Tensor  # (N,): what the prior on shapes takes from its logit
    proposed: Tensor  # (N,), as in `DenseHeads`
    margins: Tensor  # (N, 4): from the proposals to the class's examples, outwards


class _ProposalLogits(NamedTuple):
    """Each is (B, P), for the photo's P proposals."""

    fitted: Tensor  # from the linear head, without the prior on shapes
    starting: Tensor  # before that head
    named: Tensor  # OWL-ViT's for the name
    rivals: Tensor  # the best of any other class


def candidates_in(photo: PhotoMaps, regions: Regions, weights: Weights) -> Candidates:
    classes, boxed, linear = weights.classes, weights.boxed, weights.classes.classifier.linear
    assert boxed and linear
    starting = starting_logits(regions, classes)
    fitted = starting + head_logits(regions, linear)
    rivals = best_of_others(fitted.where(classes.competing, -torch.inf), -10)
    logits = torch.stack([fitted.T, starting.T, name_logits(regions, classes).T, rivals.T])[:, boxed.ids]
    batches = (
        _described(photo, batch, search, _ProposalLogits(*logits[:, batch.rows]), boxed, weights.settings)
        for batch, search in zip(boxed.batches, photo.searches(boxed, weights.settings.dense), strict=True)
    )
    return Candidates(*map(torch.cat, zip(*batches, strict=True)))


def _described(
    photo: PhotoMaps,
    batch: DenseBatch,
    search: WindowSearch,
    scores: _ProposalLogits,
    boxed: BoxedClasses,
    settings: Settings,
) -> Candidates:
    dense, linear, heads, scale = settings.dense, boxed.linear, batch.heads, photo.size.repeat(2)
    proposals, best = (
        photo.boxes / scale,
        scores.fitted.argsort(1, descending=True).argsort(1) < dense.proposals,
    )
    own, chosen = (best | (scores.fitted > dense.likely_logit)).nonzero().unbind(1)
    torch._check(own.shape[0] > 0)
    is_window = torch.cat([torch.zeros_like(own), torch.ones_like(search.classes)]).float()
    boxes, own = torch.cat([proposals[chosen], search.windows]), torch.cat([own, search.classes])
    classes = own + batch.rows.start

    def below_best(values: Tensor) -> Tensor:
        return values - class_max(values, own, len(search.maps))[own]

    # Beside the proposals: (N, P).
    chances, areas = scores.fitted.sigmoid()[own], box_area(boxes).clamp(min=1e-9)[:, None]
    shared, theirs = intersections(boxes, proposals), box_area(proposals).clamp(min=1e-9)
    overlaps = shared / (areas + theirs - shared)
    overlap, nearest = overlaps.max(1)
    apart, votes = chances.where(overlaps < 0.6, 0), chances.square().where(overlaps > 0.5, 0)
    voted = (votes @ proposals + 1e-4 * boxes) / (votes.sum(1, keepdim=True) + 1e-4)
    logits, starting, named, rivals = (part[own, nearest] for part in scores)
    lead = (logits - rivals).clamp(-4, 4)

    # In the maps. `profiles` (N, 4, bins / 2, 4) run along each side, from outside the box to its middle.
    likeness, strength, outputs = search.read(boxes, own)
    grids = pooled(search.maps, boxes, _GRID_BINS, _GRID_CONTEXT, own)
    across, down = grids[:, 1:-1].mean(1), grids[:, :, 1:-1].mean(2)
    inner, rival = across[:, 1:-1, :RIVAL].mean(1), across[:, 1:-1, RIVAL].mean(1)
    profiles = torch.stack([across, down, across.flip(1), down.flip(1)], 1)[:, :, : _GRID_BINS // 2, :RIVAL]

    # Beside the examples' shapes.
    shapes, anchors = shapes_of(boxes * scale, photo.size.prod().sqrt()), heads.anchors[own]
    deviation, agreement = shapes - anchors[:, 0], heads.agreement[own]
    shaped = shape_logits(
        shapes, linear.usual_shape[classes], linear.shape_precision[classes], settings.score
    )

    scalars = [
        is_window,
        overlap,
        logits,
        logits * overlap,
        lead,
        (logits - scores.fitted.amax(1)[own]).clamp(min=-8),
        starting,
        named,
        photo.objectness[nearest].logit(1e-6),
        (overlaps * chances).amax(1),
        apart.where(shared > 0.8 * areas, 0).amax(1),  # a likely object around it
        apart.where(shared > 0.8 * theirs, 0).amax(1),  # and one within it
        outputs[:, 0],
        below_best(outputs[:, 0]),
        (strength + 0.05).log(),
        likeness,
        likeness - agreement,
        shaped,
        *inner.T,
        *(inner - profiles[:, :, 0].mean(1)).T,
        below_best(inner[:, TOKEN]),
        below_best(inner[:, EXEMPLAR]),
        inner[:, TOKEN] - rival,
        deviation[:, 0],
        *deviation.abs().T,
        *(deviation.abs() / (heads.shape_spread[own] + 0.1)).log1p().T,
        (shapes[:, None] - anchors).norm(dim=2).amin(1),
        shapes[:, 0] + math.log(search.maps.shape[2] - 1),
    ]
    outwards = boxes.new_tensor([-1.0, -1, 1, 1])
    margins = linear.margins[classes].clamp(-0.5, 0.5) * outwards
    sides = [
        outputs[:, 1:].clamp(-0.5, 0.5) * outwards,
        ((voted - boxes) / box_sides(boxes).repeat(1, 2)).clamp(-0.5, 0.5) * outwards,
        margins * (1 - is_window[:, None]),
        ((boxes - 0.5) * outwards > 0.495).float(),
        (profiles[:, :, :2, ::3] - inner[:, None, None, ::3]).movedim(1, 3).flatten(1),
    ]
    priors = _WINDOW_PRIOR + overlap * (_PRIOR_WEIGHT * (logits + shaped).clamp(-8, 6) - _WINDOW_PRIOR)
    # Where OWL-ViT misses the examples, the pattern is the best evidence.
    proposed, usually_named = heads.proposed[own], heads.named[own]
    matching = likeness.lerp(
        (likeness / agreement.clamp(min=0.15)).clamp(max=1.3), unproposed(proposed, dense)
    )
    named = (named - usually_named + _NAME_SLACK).clamp(_UNPROPOSED_NAME, -_UNPROPOSED_NAME)
    return Candidates(
        boxes * scale,
        classes,
        torch.cat([*sides, torch.stack(scalars, 1), heads.facts[own]], 1),
        priors + _PATTERN_WEIGHT * is_window * matching,
        is_window,
        overlap * (-lead).clamp(min=0),
        ramp(usually_named, *dense.known_name) * named.where(overlap > _SAME_IOU, _UNPROPOSED_NAME),
        -overlap * shaped,
        proposed,
        margins,
    )
