"""The crop heads: ridge regression from a crop to its overlap with each class, and to a better box."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from vocal.bank.heads import CropHeads
from vocal.detectors.fewshot.crop_features import MIRRORED, parts_of
from vocal.detectors.fewshot.fitting.dense_fit import BoxedExample
from vocal.detectors.fewshot.fitting.regression import held_out_ridge, matched, ridge
from vocal.support.draws import evenly

CLASSES_AT_ONCE = 16
_AUGMENTED, _FEWEST_AUGMENTED, _PLAIN = 64, 5, 384  # examples, so that a fit's time is bounded
_PENALTY, _BIAS, _BACKGROUND_WEIGHT = 0.6, 0.3, 0.5
_BACKGROUND_IOU, _POOR_IOU, _REGRESSED_IOU, _GOOD_IOU = 0.2, 0.3, 0.45, 0.75
_USUAL_OUTPUT, _LEAST_OUTPUT = 0.3, 0.1  # on a held-out example


def crop_heads(classes: Sequence[list[BoxedExample]], refused: Sequence[Tensor]) -> CropHeads:
    """For classes that each have an example with `crops`.

    They are each other's negatives, as are the `refused` crops (F,), and they share one box regression.
    """
    count, labelled = len(classes), defaultdict(list)
    augmented: list[tuple[int, BoxedExample]] = []
    plain: list[tuple[int, Tensor]] = [(count, crop) for crop in refused[:: 1 + 2 * len(refused) // _PLAIN]]
    for column, examples in enumerate(classes):
        for one in examples:
            labelled[one.photo].append(pad(one.box, (0, 1), value=column))
        drawn = [one for one in examples if "crops" in one.features]
        drawn = evenly(drawn, max(_FEWEST_AUGMENTED, _AUGMENTED // count))
        rest = [one for one in examples if not any(one is other for other in drawn)]
        augmented += [(column, one) for one in drawn]
        plain += [(column, one.features["crop"]) for one in evenly(rest, _PLAIN // count)]

    matches = [
        _matched(one.features["crop_boxes"], torch.stack(labelled[one.photo]), count) for _, one in augmented
    ]
    overlaps, offsets = map(torch.stack, zip(*matches, strict=True))  # (M, N, C) and (M, N, 4)
    rows = torch.cat([*(one.features["crops"] for _, one in augmented), *(crop[None] for _, crop in plain)])
    grids, views = parts_of(rows)
    near = overlaps.amax(2) > _REGRESSED_IOU
    near[:, MIRRORED] = False
    moves = _box_regression(grids[: near.numel()], near.flatten(), offsets.flatten(0, 1))
    others = one_hot(torch.tensor([column for column, _ in plain], dtype=torch.long), count + 1)[:, :count]
    scores, held_out = _overlap_regression(views, overlaps, others)

    own = one_hot(torch.tensor([column for column, _ in augmented]), count)
    own = own * (own.sum(0) > 1)  # nothing is left to find a lone example by
    totals, tested = (held_out * own).sum(0), own.sum(0)
    pooled = (totals.sum() + _USUAL_OUTPUT) / (tested.sum() + 1)
    usual = ((totals + 2 * pooled) / (tested + 2)).clamp(_LEAST_OUTPUT, 1)
    return CropHeads(scores.T, moves.half().expand(count, -1, -1), usual)


def _matched(boxes: Tensor, labelled: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each box's best IoU (N, C) with the examples (K, 5) of each class, and its offsets to the nearest."""
    overlaps, offsets = matched(boxes, labelled[:, :4], least_side=1)
    return (overlaps[..., None] * one_hot(labelled[:, 4].long(), count)).amax(1), offsets


def _spread_of(rows: Tensor) -> Tensor:
    return rows.var(0, correction=0).sum().sqrt().clamp(min=1e-3)


def _overlap_regression(views: list[Tensor], overlaps: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Weights (F + 1, C), the bias last, and each example's outputs (M, C) from a fit without its crops.

    The `views` have the M examples' N crops, with `overlaps` (M, N, C), and then the `others` (L, C).
    """
    scales = torch.cat([(1 / _spread_of(view)).expand(view.shape[1]) for view in views]) / len(views) ** 0.5
    mean = (joined := torch.cat(views, 1)).mean(0)
    rows, every = (joined - mean) * scales, torch.cat([overlaps.flatten(0, 1), others])
    targets = ((every - _POOR_IOU) / (_GOOD_IOU - _POOR_IOU)).clamp(0, 1)
    penalties = torch.where(every.amax(1) < _BACKGROUND_IOU, _PENALTY / _BACKGROUND_WEIGHT, _PENALTY)
    blocks = torch.arange(overlaps.shape[:2].numel()).view(overlaps.shape[:2])
    duals, held_out = held_out_ridge(rows @ rows.T + _BIAS + penalties.diag(), targets, blocks)
    weights = scales[:, None] * (rows.T @ duals)
    return torch.vstack([weights, _BIAS * duals.sum(0) - mean @ weights]), held_out[:, 0]


def _box_regression(grids: Tensor, near: Tensor, offsets: Tensor) -> Tensor:
    """(F + 1, 4), the bias last, from the rows that are `near` (N,) an example."""
    mean, spread = grids.mean(0), _spread_of(grids)
    weights = ridge((grids[near] - mean) / spread, offsets[near], _PENALTY) / spread
    return torch.vstack([weights, -mean @ weights])
