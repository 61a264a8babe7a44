"""Box voting (Gidaris and Komodakis, 2015): the cells that find one object give it their mean box."""

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import box_iou, nms

NMS_IOU, VOTING_IOU, LEAST_SCORE = 0.45, 0.6, 0.01
_MOST_CELLS = 4000


def voted_locally(boxes: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Among adjacent cells, with fixed shapes: boxes (4, H, W), scores and labels (H, W) -> boxes, scores.

    A cell scores 0 if a better one beside it has the same object.
    """
    rows, columns = scores.shape
    own = torch.cat([boxes, scores[None], labels[None]])
    padded = pad(own, (1, 1, 1, 1))
    near = torch.stack([padded[:, y : y + rows, x : x + columns] for y in range(3) for x in range(3)])
    corners, theirs = near[:, :4], near[:, 4] * (near[:, 5] == own[5:])
    shared = _area(corners[:, 2:].minimum(boxes[None, 2:]) - corners[:, :2].maximum(boxes[None, :2]))
    areas = _area(corners[:, 2:] - corners[:, :2])
    iou = shared / (areas + areas[4:5] - shared + 1e-12)
    votes = (theirs * theirs * (iou > VOTING_IOU))[:, None]
    beaten = (theirs * (iou > NMS_IOU)).amax(0) > scores
    return (votes * corners).sum(0) / (votes.sum(0) + 1e-20), scores * (1 - beaten.to(scores))


def _area(sides: Tensor) -> Tensor:
    """(K, 2, H, W) -> (K, H, W)"""
    sides = sides.relu()
    return sides[:, 0] * sides[:, 1]


def voted(boxes: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Among all cells, whose boxes (N, 4) are in [0, 1]: each object's best row (M,) and its box (M, 4)."""
    scores = scores * (boxes[:, 2:] > boxes[:, :2]).all(1)
    least = pad(scores, (0, _MOST_CELLS)).topk(_MOST_CELLS).values[-1].clamp(min=LEAST_SCORE)
    rows = torch.nonzero(scores > least)[:, 0]
    boxes, scores = boxes[rows], scores[rows]
    apart = boxes + 2 * labels[rows, None]
    kept = nms(apart, scores, NMS_IOU)
    votes = (box_iou(apart[kept], apart) > VOTING_IOU) * scores.square()
    return rows[kept], votes @ boxes / votes.sum(1, keepdim=True).clamp(min=1e-12)
