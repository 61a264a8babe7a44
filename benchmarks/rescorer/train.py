"""Training the rescorer on episodes."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torchvision.ops import box_iou, generalized_box_iou_loss

from benchmarks.rescorer.episodes import Episode
from vocal.detectors.fewshot.inference.candidates import SIDE_FEATURES
from vocal.detectors.fewshot.rescorer import Weights, forward, moved

_BATCH, _RATE = 1024, 3e-3
_SIDES, _FACTS = 4 * SIDE_FEATURES, 9
_NEAR_IOU, _REGRESSED_IOU, _BOX_WEIGHT, _MOVE_NOISE = 0.3, 0.45, 2.0, 0.25
_POOR_IOU, _GOOD_IOU = 0.35, 0.75  # the target rises from 0 to 1 between them
_NOISE, _FACT_NOISE = 0.6, 0.5  # facts are constant for a class, so they could tell the network its field
_RESCALED = {1 / 3: 1.5, 1 / 2: 1.5, 2: 3.0}  # such photos are few, so they count for more
# The eight mirrorings and turns of a box, as orders of its sides.
_TURNS = [
    [0, 1, 2, 3],
    [2, 1, 0, 3],
    [0, 3, 2, 1],
    [2, 3, 0, 1],
    [1, 0, 3, 2],
    [1, 2, 3, 0],
    [3, 0, 1, 2],
    [3, 2, 1, 0],
]

Rows = tuple[Tensor, ...]


def rows_of(episodes: list[Episode]) -> Rows:
    """One field's inputs (N, F), priors (N,), boxes (N, 4), nearest objects (N, 4) and shares (N,)."""
    rows = []
    for photo in (photo for episode in episodes for photo in episode["photos"]):
        found = photo["candidates"]
        for column in found.classes.unique():
            boxes, inputs, priors = (
                part[found.classes == column] for part in (found.boxes, found.inputs, found.priors)
            )
            objects = pad(photo["objects"][column], (0, 0, 0, 1), value=-9.0)
            nearest = objects[box_iou(boxes, objects).nan_to_num().argmax(1)]
            share = _RESCALED.get(photo["factor"], 1.0) / math.sqrt(len(boxes))
            rows.append((inputs, priors, boxes, nearest, torch.full_like(priors, share)))
    *parts, shares = map(torch.cat, zip(*rows, strict=True))
    return *parts, shares / shares.sum()


def trained(fields: Sequence[Rows], widths: Sequence[int] = (64,), steps: int = 1200) -> Weights:
    """The logit predicts the IoU of the moved box, so that the best framed candidate survives NMS.

    Wider networks and longer training fit these fields better, and held-out ones worse.
    """
    torch.manual_seed(0)
    inputs, priors, boxes, objects, shares = map(torch.cat, zip(*fields, strict=True))
    # Candidates near an object are few, so they are drawn more often and count for less.
    often = 1 + 2 * (_paired_iou(boxes, objects) > _NEAR_IOU)
    weights = _untrained(inputs[torch.randint(len(inputs), (50_000,))].float(), [*widths, 5])
    noise = (
        pad(torch.full((_FACTS,), _FACT_NOISE), (inputs.shape[1] - _FACTS, 0), value=_NOISE)
        * weights["spread"]
    )
    optimiser = torch.optim.AdamW(
        [part for part in weights.values() if part.requires_grad], _RATE, weight_decay=0.1
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps, pct_start=0.1)
    with torch.enable_grad():
        for step, rows in enumerate(
            torch.multinomial(shares * often, steps * _BATCH, replacement=True).split(_BATCH)
        ):
            batch, sides = inputs[rows].float(), torch.tensor(_TURNS[step % len(_TURNS)])
            batch[:, :_SIDES] = batch[:, :_SIDES].unflatten(1, (-1, 4))[..., sides].flatten(1)
            outputs = forward(weights, batch + noise * torch.randn_like(batch), priors[rows])
            # Noise keeps the score general, but it would shrink the moves.
            moves = forward(weights, batch + _MOVE_NOISE * noise * torch.randn_like(batch), priors[rows])
            placed, wanted = moved(boxes[rows], moves[:, 1:][:, sides.argsort()]), objects[rows]
            targets = ((_paired_iou(placed.detach(), wanted) - _POOR_IOU) / (_GOOD_IOU - _POOR_IOU)).clamp(
                0, 1
            )
            scoring = binary_cross_entropy_with_logits(outputs[:, 0], targets, 1 / often[rows])
            framing = (
                generalized_box_iou_loss(placed, wanted)
                * (_paired_iou(boxes[rows], wanted) > _REGRESSED_IOU)
                / often[rows]
            )
            optimiser.zero_grad()
            (scoring + _BOX_WEIGHT * framing.mean()).backward()
            optimiser.step()
            schedule.step()
    return {name: part.detach() for name, part in weights.items()}


def _untrained(sample: Tensor, widths: list[int]) -> Weights:
    layers = [torch.nn.Linear(*pair) for pair in pairwise([sample.shape[1], *widths])]
    layers[-1].weight.data *= 0.1
    layers[-1].bias.data *= 0
    learnt = {f"{name}{i}": part for i, layer in enumerate(layers) for name, part in layer.named_parameters()}
    return {"mean": sample.mean(0), "spread": sample.std(0) + 1e-3} | learnt


def _paired_iou(these: Tensor, those: Tensor) -> Tensor:
    shared = (these[:, 2:].minimum(those[:, 2:]) - these[:, :2].maximum(those[:, :2])).clamp(min=0).prod(1)
    return shared / (sum((one[:, 2:] - one[:, :2]).prod(1) for one in (these, those)) - shared).clamp(
        min=1e-6
    )
