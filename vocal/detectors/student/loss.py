"""The student's loss: a quality focal loss on soft targets, and GIoU on the cells near an object's centre."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import generalized_box_iou_loss

from vocal.detectors.student.network import STRIDE

_SPREAD, _LEAST_SPREAD = (
    0.16,
    0.5 * STRIDE,
)  # of the target around a centre: in the box's sides, and in pixels
_BOX_WEIGHT = 2.0


def student_loss(logits: Tensor, boxes: Tensor, centres: Tensor, objects: list[Tensor]) -> Tensor:
    """For logits (B, N, C) and boxes (B, N, 4) of the cells at `centres` (N, 2).

    Each crop's `objects` (K, 7) are corners, the class, the chance that it is an object, and a weight.
    """
    targets, weights = torch.zeros_like(logits), torch.ones_like(logits[..., 0])
    framing, total = logits.new_zeros(()), logits.new_zeros(())
    for crop, rows in enumerate(objects):
        if not len(rows):
            continue
        middles, sides = (rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]
        distances = (
            ((centres[:, None] - middles) / (_SPREAD * sides).clamp(min=_LEAST_SPREAD)).square().sum(2)
        )
        heat = (-(distances - distances.amin(0)) / 2).exp()  # (N, K), and 1 at each object's nearest cell
        places = rows[:, 4].long().expand_as(heat)
        targets[crop].scatter_reduce_(1, places, heat * rows[:, 5], "amax")
        strongest, owners = (heat * rows[:, 5]).max(1)
        near = heat.gather(1, owners[:, None])[:, 0] > 0.1
        # Each object counts alike, however many cells it covers.
        shares = (strongest / heat.sum(0)[owners] * rows[owners, 6])[near]
        weights[crop, near] = (rows[owners, 6] / heat.sum(0)[owners].sqrt())[near].clamp(max=2)
        framing = (
            framing + (shares * generalized_box_iou_loss(boxes[crop, near], rows[owners[near], :4])).sum()
        )
        total = total + (rows[:, 5] * rows[:, 6]).sum()
    errors = (
        binary_cross_entropy_with_logits(logits, targets, reduction="none")
        * (logits.sigmoid() - targets) ** 2
    )
    return ((errors.sum(2) * weights).sum() + _BOX_WEIGHT * framing) / total.clamp(min=len(objects))
