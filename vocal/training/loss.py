"""Task-aligned assignment (Feng et al., 2021), the varifocal loss (Zhang et al., 2021) and GIoU."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot
from torchvision.ops import box_iou, generalized_box_iou_loss

from vocal.detectors.trained.head import Cells
from vocal.training.labels import Boxes, Role

_CELLS_AN_OBJECT, _IOU_POWER, _LEAST_TARGET = 9, 4, 0.3
_NEGATIVE_WEIGHT, _BOX_WEIGHT = 0.75, 2.0


def detection_loss(cells: Cells, boxes: Boxes, background: Tensor, rivals: Tensor) -> Tensor:
    """A sum, so that a batch can be taken in parts; `loss_scale` makes it a mean.

    `background` (B, C) weighs the places without a box. `rivals` (C, C) are the classes that do not overlap.
    """
    chances, classes = cells.logits.sigmoid(), one_hot(boxes.classes, cells.logits.shape[2]).float()
    with torch.no_grad():
        corners = boxes.corners[:, :, None]
        halves = ((corners[..., 2:] - corners[..., :2]) / 2).clamp(min=0.75 * cells.stride)
        offsets = (cells.centres - (corners[..., :2] + corners[..., 2:]) / 2).abs() / halves  # (B, K, N, 2)
        inside = offsets.amax(3) < 1
        quality, owners = _assigned(
            chances, cells.boxes, boxes, inside * (-2 * offsets.square().sum(3)).exp()
        )
        owned, assigned = boxes.classes.gather(1, owners), quality > 0
        targets = one_hot(owned, classes.shape[2]) * quality[..., None]

        def covered(*roles: Role) -> Tensor:
            """(B, N, C)"""
            chosen = torch.isin(boxes.roles, boxes.roles.new_tensor(roles))
            return inside.mT.float() @ (classes * chosen[..., None]) > 0

        unknown = background[:, None] * ~covered(Role.IGNORED).any(2, keepdim=True)
        known = covered(Role.OBJECT, Role.REFUSED) | (assigned[..., None] & rivals[owned])
        trust = boxes.weights.gather(1, owners).where(assigned, 1.0)
        weights = torch.where(known, trust[..., None], unknown)
    focus = targets.where(targets > 0, _NEGATIVE_WEIGHT * chances.square())
    scores = (
        binary_cross_entropy_with_logits(cells.logits, targets, reduction="none") * focus * weights
    ).sum()
    wanted, shares = boxes.corners.take_along_dim(owners[..., None], 1)[assigned], (quality * trust)[assigned]
    sides = (generalized_box_iou_loss(cells.boxes[assigned], wanted) * shares).sum()
    return scores + _BOX_WEIGHT * sides


def loss_scale(boxes: Boxes) -> Tensor:
    """About the inverse of the targets' sum."""
    return 1 / (_CELLS_AN_OBJECT / 2 * boxes.objects.weights.sum()).clamp(min=1)


def _assigned(chances: Tensor, predicted: Tensor, boxes: Boxes, prior: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's target (B, N), which is 0 off the objects, and its object's row. `prior` is (B, K, N)."""
    overlaps = box_iou(boxes.corners, predicted)
    scores = chances.mT.take_along_dim(boxes.classes[..., None], 1)
    fit = scores.sqrt() * (overlaps + 0.02) ** _IOU_POWER * prior * (boxes.roles == Role.OBJECT)[..., None]
    chosen = (fit >= fit.topk(_CELLS_AN_OBJECT).values[..., -1:]) & (fit > 0)
    best = (overlaps * chosen).amax(2, keepdim=True).clamp(min=_LEAST_TARGET)
    return (chosen * best * (fit / fit.amax(2, keepdim=True).clamp(min=1e-20)).sqrt()).max(1)
