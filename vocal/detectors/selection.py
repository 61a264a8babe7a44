"""From scored boxes to detections."""

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import batched_nms, box_area, clip_boxes_to_image, nms

from vocal.detectors.model import Head, Instances, Nesting

_MOST_AT_ONCE = 500  # boxes that are compared in one matrix, and not class by class


def select(
    instances: Instances, head: Head, floor: float, limit: int, all_labels: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, classes and scores of the best `limit` detections, best first."""
    boxes, classes, spare = instances.boxes, instances.labels, limit * (2 if head.nesting else 1)
    if all_labels or classes is None:
        rows, classes = select_detections(boxes, instances.scores, floor, spare, head.nms_iou)
    else:
        best = instances.scores.gather(1, classes[:, None])[:, 0]
        rows = torch.nonzero(best > floor)[:, 0]
        rows = rows[batched_nms(boxes[rows], best[rows], classes[rows], head.nms_iou)]
        rows = rows[nms(boxes[rows], best[rows], head.object_iou)[:spare]]
        classes = classes[rows]
    scores = instances.scores[rows, classes]
    if not head.nesting:
        return rows, classes, scores
    few = len(rows) <= _MOST_AT_ONCE
    for own in (
        [torch.arange(len(rows))] if few else classes.argsort(stable=True).split(classes.bincount().tolist())
    ):
        scores[own] = without_nested(boxes[rows[own]], scores[own], classes[own], head.nesting)
    order = scores.argsort(descending=True, stable=True)[: min(limit, int((scores > floor).sum()))]
    return rows[order], classes[order], scores[order]


def traceable_select(boxes: Tensor, scores: Tensor, labels: Tensor, head: Head) -> tuple[Tensor, Tensor]:
    """As `select` with one label an object and no floor, for `torch.export`: the rows and their scores.

    `boxes` (N, 4) are in [0, 1]. `batched_nms` branches on the count, and cannot be traced.
    """
    rows = nms(boxes + 2 * labels[:, None], scores, head.nms_iou)
    rows = rows[nms(boxes[rows], scores[rows], head.object_iou)]
    if not head.nesting:
        return rows, scores[rows]
    lowered, order = without_nested(boxes[rows], scores[rows], labels[rows], head.nesting).sort(
        descending=True
    )
    return rows[order], lowered


def without_nested(boxes: Tensor, scores: Tensor, classes: Tensor, nesting: Nesting) -> Tensor:
    """The lowered scores (N,). Only a better box lowers one, so a threshold changes no score above it."""
    areas, better = (
        box_area(boxes).clamp(min=1e-12),
        (scores > scores[:, None]) & (classes == classes[:, None]),
    )
    inside = intersections(boxes, boxes) > nesting.share * areas[:, None]
    inner = torch.where(areas[:, None] < nesting.small * areas, nesting.inner_if_small, nesting.inner)
    factors = inner.where(better & inside, torch.where(better & inside.T, nesting.outer, 1.0))
    return scores * pad(factors, (0, 1), value=1.0).amin(1)


def with_margins(boxes: Tensor, classes: Tensor, margins: Tensor | None, size: tuple[int, int]) -> Tensor:
    """Boxes (N, 4), moved to where the examples of their classes (N,) would have them."""
    if margins is None:
        return boxes
    moved = boxes + margins[classes] * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    moved = clip_boxes_to_image(moved, size[::-1])
    return moved.where((moved[:, 2:] > moved[:, :2]).all(1, keepdim=True), boxes)


def select_detections(
    boxes: Tensor, scores: Tensor, floor: float, limit: int, iou: float = 0.5
) -> tuple[Tensor, Tensor]:
    """The same for boxes (N, 4) and scores (N, C), with NMS by class: an object can get several labels."""
    flat = scores.flatten()
    available = int((flat > floor).sum())
    # A box is suppressed only by better ones, so NMS on the best few is exact once enough survive.
    count = 4 * limit
    while True:
        best = flat.topk(min(count, available)).indices
        rows, classes = best // scores.shape[1], best % scores.shape[1]
        kept = batched_nms(boxes[rows], flat[best], classes, iou)[:limit]
        if len(kept) == limit or count >= available:
            return rows[kept], classes[kept]
        count *= 4


def intersections(these: Tensor, those: Tensor) -> Tensor:
    """Boxes (N, 4) and (M, 4) -> the areas (N, M) that they share."""
    across, down = (
        these[:, None, axis + 2].minimum(those[:, axis + 2]) - these[:, None, axis].maximum(those[:, axis])
        for axis in (0, 1)
    )
    return across.clamp(min=0) * down.clamp(min=0)
