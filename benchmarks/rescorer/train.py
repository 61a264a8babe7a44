"""Training the rescorer's networks on episodes."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torchvision.ops import box_iou, generalized_box_iou_loss

from benchmarks.rescorer.episodes import Episode
from vocal.detectors.fewshot.candidates import GRID_BINS, SCORE_MAPS, SIDE_FEATURES
from vocal.detectors.fewshot.duplicates import relations_of
from vocal.detectors.fewshot.rescorer import Weights, forward, moved
from vocal.detectors.fewshot.rescoring import merged
from vocal.detectors.fewshot.settings import DenseSettings

_BATCH, _RATE = 1024, 3e-3
_GRIDS = SCORE_MAPS * GRID_BINS**2
_SIDES, _FACTS = _GRIDS + 4 * SIDE_FEATURES, 9
_REGRESSED_IOU, _BOX_WEIGHT = 0.3, 2.0
_POOR_IOU, _GOOD_IOU = 0.35, 0.75  # the target rises from 0 to 1 between them
_NOISE, _FACT_NOISE = 0.15, 0.6  # facts are constant for a class, so they could tell the network its field


def trained(
    inputs: Tensor,
    shares: Tensor,
    widths: list[int],
    steps: int,
    loss_of: Callable[[Weights, Tensor], Tensor],
) -> Weights:
    """A perceptron for `inputs` (N, F), on batches of rows that are drawn by their `shares` (N,)."""
    torch.manual_seed(0)
    sample = inputs[torch.randint(len(inputs), (50_000,))].float()
    layers = [torch.nn.Linear(*pair) for pair in pairwise([inputs.shape[1], *widths])]
    learnt = {f"{name}{i}": part for i, layer in enumerate(layers) for name, part in layer.named_parameters()}
    layers[-1].weight.data *= 0.1
    layers[-1].bias.data *= 0
    weights = {"mean": sample.mean(0), "spread": sample.std(0) + 1e-3} | learnt
    optimiser = torch.optim.AdamW(learnt.values(), _RATE, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps, pct_start=0.1)
    with torch.enable_grad():
        for rows in torch.multinomial(shares, steps * _BATCH, replacement=True).split(_BATCH):
            optimiser.zero_grad()
            loss_of(weights, rows).backward()
            optimiser.step()
            schedule.step()
    return {name: part.detach() for name, part in weights.items()}


def soft_targets(overlaps: Tensor) -> Tensor:
    return ((overlaps - _POOR_IOU) / (_GOOD_IOU - _POOR_IOU)).clamp(0, 1)


def candidate_rows(episodes: list[Episode]) -> tuple[Tensor, ...]:
    """One field's inputs (N, F), boxes (N, 4), nearest objects (N, 4), and shares (N,) of the draws."""
    rows = []
    for photo in (photo for episode in episodes for photo in episode["photos"]):
        for column, (boxes, inputs) in photo["candidates"].items():
            objects = pad(photo["objects"][column], (0, 0, 0, 1), value=-9.0)
            share = torch.full((len(boxes),), 1 / math.sqrt(len(boxes)))
            rows.append((inputs, boxes, objects[box_iou(boxes, objects).nan_to_num().argmax(1)], share))
    *parts, shares = map(torch.cat, zip(*rows, strict=True))
    return *parts, shares / shares.sum()


def train_candidates(fields: list[tuple[Tensor, ...]], widths: list[int], steps: int) -> Weights:
    """The logit predicts the IoU of the moved box, so that the best framed candidate survives NMS."""
    inputs, boxes, objects, shares = map(torch.cat, zip(*fields, strict=True))
    # Candidates near an object are few, so they are drawn more often and count for less.
    often = 1 + 2 * (_paired_iou(boxes, objects) > _REGRESSED_IOU)
    turns = list(_symmetries(inputs.shape[1]))
    noise = pad(torch.full((_FACTS,), _FACT_NOISE), (inputs.shape[1] - _FACTS, 0), value=_NOISE)
    table = torch.randn(16 * _BATCH, len(noise)) * noise

    def loss_of(weights: Weights, rows: Tensor) -> Tensor:
        (columns, sides), start = turns[int(rows[0]) % len(turns)], int(rows[1]) % (15 * _BATCH)
        noisy = inputs[rows].float()[:, columns] + table[start : start + _BATCH] * weights["spread"]
        outputs = forward(weights, noisy)
        placed, wanted = moved(boxes[rows], outputs[:, 1:][:, sides.argsort()]), objects[rows]
        targets = soft_targets(_paired_iou(placed.detach(), wanted))
        scoring = binary_cross_entropy_with_logits(outputs[:, 0], targets, 1 / often[rows])
        framing = generalized_box_iou_loss(placed, wanted) * (often[rows] > 1) / often[rows]
        return scoring + _BOX_WEIGHT * framing.mean()

    return trained(inputs, shares * often, [*widths, 5], steps, loss_of)


def merged_boxes(photo: dict[str, Any], weights: Weights) -> dict[int, tuple[Tensor, Tensor]]:
    """Each class's boxes and logits before duplicate removal, best first."""
    size, settings = torch.tensor(photo["size"]), DenseSettings()
    return {
        column: merged(boxes, forward(weights, inputs.float()), size, settings)
        for column, (boxes, inputs) in photo["candidates"].items()
    }


def hits_of(boxes: Tensor, objects: Tensor, least: float = 0.5) -> Tensor:
    """(N,): whether each of the boxes (N, 4), best first, is the first on an object."""
    overlaps, nearest = pad(box_iou(boxes, objects).nan_to_num(), (0, 1)).max(1)
    on = (nearest[:, None] == torch.arange(len(objects))) & (overlaps[:, None] >= least)
    return (on & (on.cumsum(0) == 1)).any(1)


def duplicate_rows(episodes: list[Episode], weights: Weights) -> tuple[Tensor, ...]:
    """One field's inputs (N, F), hits (N,) and shares (N,), from a network that has not met it."""
    rows = []
    for photo in (photo for episode in episodes for photo in episode["photos"]):
        for column, (boxes, logits) in merged_boxes(photo, weights).items():
            hits = hits_of(boxes, photo["objects"][column]).float()
            rows.append((relations_of(boxes, logits, torch.tensor(photo["size"])), hits))
    inputs, hits = map(torch.cat, zip(*rows, strict=True))
    return inputs, hits, torch.full_like(hits, 1 / len(hits))


def train_duplicates(fields: list[tuple[Tensor, ...]], widths: list[int], steps: int) -> Weights:
    """The output is added to the first input, a logit, to give that of being a hit at an IoU of 0.5."""
    inputs, hits, shares = map(torch.cat, zip(*fields, strict=True))

    def loss_of(weights: Weights, rows: Tensor) -> Tensor:
        noisy = inputs[rows] + _NOISE * weights["spread"] * torch.randn(_BATCH, inputs.shape[1])
        return binary_cross_entropy_with_logits(inputs[rows, 0] + forward(weights, noisy)[:, 0], hits[rows])

    return trained(inputs, shares, [*widths, 1], steps, loss_of)


def _paired_iou(these: Tensor, those: Tensor) -> Tensor:
    shared = (these[:, 2:].minimum(those[:, 2:]) - these[:, :2].maximum(those[:, :2])).clamp(min=0).prod(1)
    return shared / (sum((one[:, 2:] - one[:, :2]).prod(1) for one in (these, those)) - shared).clamp(
        min=1e-6
    )


def _symmetries(width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The eight mirrorings and turns of a box, each as an order of the inputs and of the four sides."""
    for turn in range(8):
        grids, sides = torch.arange(_GRIDS).view(-1, GRID_BINS, GRID_BINS), torch.arange(4)
        if turn & 1:
            grids, sides = grids.flip(2), sides[[2, 1, 0, 3]]
        if turn & 2:
            grids, sides = grids.flip(1), sides[[0, 3, 2, 1]]
        if turn & 4:
            grids, sides = grids.transpose(1, 2), sides[[1, 0, 3, 2]]
        by_side = torch.arange(_GRIDS, _SIDES).view(-1, 4)[:, sides]
        yield torch.cat([grids.flatten(), by_side.flatten(), torch.arange(_SIDES, width)]), sides
