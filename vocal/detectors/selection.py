"""From scored boxes to detections."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from vocal.detectors.protocol import Engine

_SAME_OBJECT_IOU = 0.7  # far above that of a part with its whole, such as a wheel with a car


def select(
    engine: Engine, classifier: Any, boxes: Tensor, scores: Tensor, floor: float, limit: int, all_labels: bool
) -> tuple[Tensor, Tensor]:
    """Boxes (N, 4) and scores (N, C) -> the rows and classes of the best `limit` detections, best first."""
    iou = engine.selection.same_class_iou
    if all_labels or not engine.selection.one_label:
        return select_detections(boxes, scores, floor, limit, iou)
    return select_objects(boxes, scores, engine.labels(scores, classifier), floor, limit, iou)


def select_objects(
    boxes: Tensor, scores: Tensor, classes: Tensor, floor: float, limit: int, iou: float
) -> tuple[Tensor, Tensor]:
    """The same, where each box has one class (N,), and each object one box."""
    best = scores.gather(1, classes[:, None])[:, 0]
    rows = torch.nonzero(best > floor)[:, 0]
    rows = rows[batched_nms(boxes[rows], best[rows], classes[rows], iou)]
    rows = rows[nms(boxes[rows], best[rows], _SAME_OBJECT_IOU)[:limit]]
    return rows, classes[rows]


def select_detections(
    boxes: Tensor, scores: Tensor, floor: float, limit: int, iou: float = 0.5
) -> tuple[Tensor, Tensor]:
    """The same with NMS by class alone, so that one object can get several labels."""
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
