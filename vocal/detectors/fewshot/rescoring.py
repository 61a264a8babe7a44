"""From a photo's proposals and maps to the boxes and scores of the classes that have a dense head."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import box_iou, nms

from vocal.detectors.fewshot.candidates import Candidates, PhotoMaps, ProposalScores, candidates_of
from vocal.detectors.fewshot.context import shape_refund, usual_penalty
from vocal.detectors.fewshot.rescorer import Weights, forward, moved
from vocal.detectors.fewshot.scoring import ClassWeights, Regions, head_logits, name_logits, starting_logits
from vocal.detectors.fewshot.settings import DenseSettings, Settings
from vocal.detectors.fewshot.windows import DenseHead, ramp, unproposed

_WELL_FRAMED = 0.55, 0.8  # the IoU of proposals with the examples, over which their margins come to count


def class_candidates(
    photo: PhotoMaps,
    regions: Regions,
    classes: ClassWeights,
    heads: dict[int, DenseHead],
    settings: DenseSettings,
) -> Iterator[tuple[int, Candidates]]:
    starting, named = starting_logits(regions, classes), name_logits(regions, classes)
    logits = starting + head_logits(regions, classes)
    rivals = _best_of_others(logits.where(classes.competing, -torch.inf), -10)
    tokens = _best_of_others(torch.stack([photo.search(head, settings)[1] for head in heads.values()], -1), 0)
    for column, (i, head) in enumerate(heads.items()):
        scores = ProposalScores(logits[:, i], starting[:, i], named[:, i], rivals[:, i], tokens[..., column])
        yield i, candidates_of(photo, head, scores, settings, classes.settings)


def _best_of_others(scores: Tensor, least: float) -> Tensor:
    """(..., C) -> (..., C)"""
    best, second = pad(scores, (0, 1), value=least).topk(2).values.split(1, -1)
    return second.where(scores >= best, best)


def rescored(
    candidates: dict[int, Candidates], rescorer: Weights, size: Tensor, settings: Settings
) -> dict[int, Tensor]:
    """Each class's boxes (N, 5): corners, then the logit. `size` (2,) is the photo's."""
    dense, listed = settings.dense, list(candidates.values())
    boxes, logits = zip(*(_corrected(one, rescorer, size, dense) for one in listed), strict=True)
    penalties = [one.unusual * (1 - unproposed(one.proposed, dense)) for one in listed]
    usual = usual_penalty(torch.cat(logits), torch.cat(penalties), settings.context)
    result = {}
    for (i, one), own, logit, penalty in zip(candidates.items(), boxes, logits, penalties, strict=True):
        own, logit = _merged(own, logit + shape_refund(penalty, usual, settings.context), dense)
        result[i] = torch.column_stack([_within(_snapped(own, one, dense), size), logit + dense.bias])
    return result


def _corrected(
    candidates: Candidates, rescorer: Weights, size: Tensor, settings: DenseSettings
) -> tuple[Tensor, Tensor]:
    """The moved boxes (N, 4) and their logits (N,)."""
    outputs = forward(rescorer, candidates.inputs, candidates.priors)
    # The rescorer errs too on a new field, so where proposals are good, their head keeps a share.
    unlearnt = candidates.priors - settings.window_penalty * candidates.is_window
    logits = outputs[:, 0].lerp(
        unlearnt, settings.head_share * (1 - unproposed(candidates.proposed, settings))
    )
    kept = (
        settings.margin_share * ramp(candidates.proposed, *_WELL_FRAMED) * (1 - candidates.is_window[:, None])
    )
    boxes = moved(candidates.boxes, outputs[:, 1:].lerp(candidates.margins, kept))
    logits = logits + settings.name_weight * candidates.named - settings.rival_weight * candidates.outranked
    return _within(boxes, size), logits


def _snapped(boxes: Tensor, candidates: Candidates, settings: DenseSettings) -> Tensor:
    """Where OWL-ViT frames the examples closely, its box is better than any vote or move."""
    proposals = moved(candidates.boxes, candidates.margins)
    overlaps = box_iou(boxes, proposals)
    chances = (1 - candidates.is_window) * candidates.priors.sigmoid()
    best, nearest = (overlaps * chances).where(overlaps > settings.snap_iou, 0).max(1)
    share = settings.snap_share * ramp(candidates.proposed, *settings.snap_range) * (best > 0)
    return boxes.lerp(proposals[nearest], share[:, None])


def _within(boxes: Tensor, size: Tensor) -> Tensor:
    return boxes.clamp(min=0).minimum(size.repeat(2))


def _merged(boxes: Tensor, logits: Tensor, settings: DenseSettings) -> tuple[Tensor, Tensor]:
    """After NMS and box voting."""
    likely = logits >= logits.max().clamp(max=settings.least_logit)
    boxes, logits = boxes[likely], logits[likely]
    kept = nms(boxes, logits, settings.merged_iou)
    torch._check(kept.shape[0] > 0)
    votes = ~(box_iou(boxes[kept], boxes) <= settings.voting_iou) * (
        logits.sigmoid() ** settings.voting_power
    ).clamp(min=1e-20)
    return votes @ boxes / votes.sum(1, keepdim=True), logits[kept]
