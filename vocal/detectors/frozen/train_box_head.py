"""Training the box head. It learns where boxes end, and next to nothing about what is background."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from torchvision.ops import box_area, box_iou, generalized_box_iou_loss

from vocal.detectors.frozen.box_head import STRIDES, BoxHead, places
from vocal.support.progress import progress
from vocal.support.runtime import best_device, seed_training

_CELLS_ACROSS = (3, 12)  # a box is learnt at the strides where its size spans so many cells
_BACKGROUND_WEIGHT = 0.1  # more would teach it, as DETR was taught, that unlabelled objects are background
_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 0.05


def train_box_head(
    photos: Sequence[tuple[list[Tensor], Tensor]], network: str, steps: int, seed: int
) -> BoxHead:
    """A photo is its `inputs_of` and its boxes (N, 4), at least one, in the network's pixels."""
    seed_training(seed)
    rng, device = random.Random(seed), best_device()
    head = BoxHead(network, [len(level) for level in photos[0][0]]).to(device)
    optimiser = torch.optim.AdamW(head.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.05)
    for _ in progress(range(steps), "Training the box head"):
        maps, truth = rng.choice(photos)
        optimiser.zero_grad()
        _loss(head, [level.to(device).float() for level in maps], truth.to(device)).backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return head.eval()


def _loss(head: BoxHead, maps: list[Tensor], truth: Tensor) -> Tensor:
    boxes, logits = head(maps)
    centres, strides = places(maps)
    before, after = centres[:, None] - truth[:, :2], truth[:, 2:] - centres[:, None]  # (P, N, 2)
    centredness = (before.minimum(after) / before.maximum(after)).clamp(min=0).prod(2).sqrt()
    cells = box_area(truth).sqrt() / strides[:, None]
    suited = ((cells >= _CELLS_ACROSS[0]) | (strides[:, None] == STRIDES[0])) & (
        (cells <= _CELLS_ACROSS[1]) | (strides[:, None] == STRIDES[-1])
    )
    centredness, owner = (centredness * suited).max(1)
    inside = centredness > 0
    owner, centredness = owner[inside], centredness[inside]
    share = 1 / owner.bincount()[owner] / len(truth)  # a small box counts as much as a large one
    fit = box_iou(boxes[inside].detach(), truth).gather(1, owner[:, None])[:, 0]
    placing = generalized_box_iou_loss(boxes[inside], truth[owner]) * centredness
    judging = binary_cross_entropy_with_logits(logits[inside], (fit * centredness).sqrt(), reduction="none")
    background = softplus(logits[~inside]).mean()
    return share @ (2 * placing + judging) + _BACKGROUND_WEIGHT * background
