"""From scored boxes to detections."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import batched_nms, box_iou, clip_boxes_to_image, nms

from vocal.bank.overlaps import NESTED
from vocal.detectors.model import Head, Instances, Nesting

_MOST_AT_ONCE = 500  # rows of a matrix that compares boxes


def select(
    instances: Instances, head: Head, floor: float, limit: int, all_labels: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, classes and scores of the best `limit` detections, best first."""
    boxes, classes, spare = instances.boxes, instances.labels, limit * (2 if head.nesting else 1)
    if all_labels or classes is None:
        rows, classes = select_detections(boxes, instances.scores, floor, spare, head.nms_iou)
        head = replace(head, overlaps=None)
    else:
        best = instances.scores.gather(1, classes[:, None])[:, 0]
        rows = torch.nonzero(best > floor)[:, 0]
        rows = rows[_one_an_object(boxes[rows], best[rows], classes[rows], head)[:spare]]
        classes = classes[rows]
    scores = instances.scores[rows, classes]
    if not head.nesting:
        return rows, classes, scores
    scores = _lowered(boxes[rows], scores, classes, head.nesting, head.overlaps)
    order = scores.argsort(descending=True, stable=True)[: min(limit, int((scores > floor).sum()))]
    return rows[order], classes[order], scores[order]


def traceable_select(boxes: Tensor, scores: Tensor, labels: Tensor, head: Head) -> tuple[Tensor, Tensor]:
    """As `select` with one label an object and no floor, for `torch.export`: the rows and their scores."""
    rows = _one_an_object(boxes, scores, labels, head)
    if not head.nesting:
        return rows, scores[rows]
    lowered = _lowered(boxes[rows], scores[rows], labels[rows], head.nesting, head.overlaps)
    lowered, order = lowered.sort(descending=True)
    return rows[order], lowered


def objects_of(boxes: Tensor, scores: Tensor, head: Head) -> tuple[Tensor, Tensor]:
    """The same for one class alone, from its scores (N,)."""
    rows = nms(boxes, scores, head.nms_iou)
    if not head.nesting:
        return rows, scores[rows]
    return rows, _lowered(boxes[rows], scores[rows], torch.zeros_like(rows), head.nesting, None)


def class_nms(boxes: Tensor, scores: Tensor, classes: Tensor, iou: float) -> Tensor:
    """The rows that stay after NMS within each class, best first."""
    if not torch.compiler.is_exporting():
        return batched_nms(boxes, scores, classes, iou)
    # That branches on the number of boxes, and cannot be traced.
    step = 2 * pad(boxes.abs().flatten(), (0, 1), value=1.0).amax(0)
    return nms(boxes + step * classes[:, None], scores, iou)


def _one_an_object(boxes: Tensor, scores: Tensor, classes: Tensor, head: Head) -> Tensor:
    rows = class_nms(boxes, scores, classes, head.nms_iou)
    return rows[_distinct(boxes[rows], scores[rows], classes[rows], head)]


def _distinct(boxes: Tensor, scores: Tensor, classes: Tensor, head: Head) -> Tensor:
    """Of boxes (N, 4), best first, the rows that are no better box's object under another name."""
    if head.overlaps is None:
        return nms(boxes, scores, head.object_iou)
    places, repeated = torch.arange(boxes.shape[0]), []
    for rows in [places] if _at_once(boxes) else places.split(_MOST_AT_ONCE):
        same = box_iou(boxes[rows], boxes) > head.same_object_iou(classes[rows], classes)
        repeated.append((same & (places < rows[:, None])).any(1))
    return torch.nonzero(~torch.cat(repeated))[:, 0]


def _lowered(
    boxes: Tensor, scores: Tensor, classes: Tensor, nesting: Nesting, overlaps: Tensor | None
) -> Tensor:
    """The lowered scores (N,). Only a better box lowers one, so a threshold changes no score above it."""

    def lowered(rows: Tensor | slice, others: Tensor | slice) -> Tensor:
        same = classes[others] == classes[rows, None]
        barred = None if overlaps is None else overlaps[classes[rows]][:, classes[others]] < 0
        return scores[rows] * nesting_factors(
            boxes[rows], scores[rows], boxes[others], scores[others], same, barred, nesting
        )

    if _at_once(boxes):
        return lowered(slice(None), slice(None))
    result = scores.clone()
    for class_id in classes.unique():
        own = classes == class_id
        others = torch.nonzero(own if overlaps is None else own | (overlaps[class_id, classes] < 0))[:, 0]
        for rows in torch.nonzero(own)[:, 0].split(_MOST_AT_ONCE):
            result[rows] = lowered(rows, others)
    return result


def nesting_factors(
    boxes: Tensor,
    scores: Tensor,
    others: Tensor,
    their_scores: Tensor,
    same: Tensor,
    barred: Tensor | None,
    nesting: Nesting,
) -> Tensor:
    """What M other boxes multiply N scores by. (N, M): the pairs of one class, and of exclusive ones."""
    ours, theirs = areas(boxes), areas(others).mT
    shared = intersections(boxes, others)
    inside, around = shared > nesting.share * ours, shared > nesting.share * theirs
    inner = torch.where(ours < nesting.small * theirs, nesting.inner_if_small, nesting.inner)
    factors = inner.where(inside, torch.where(around, nesting.outer, 1.0)).where(same, 1.0)
    if barred is not None:
        smaller = ours.minimum(theirs)
        nested = (shared > NESTED * smaller) & (smaller > nesting.small * ours.maximum(theirs))
        factors = torch.where(nested & barred, nesting.exclusive, factors)
    factors = factors.where(their_scores[None] > scores[:, None], 1.0)
    return 1 - pad(1 - factors, (0, 1)).amax(1)


def _at_once(boxes: Tensor) -> bool:
    """A traced graph cannot branch on their number."""
    return torch.compiler.is_exporting() or len(boxes) <= _MOST_AT_ONCE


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


def areas(boxes: Tensor) -> Tensor:
    """(N, 4) -> (N, 1), above 0. OpenCV 4 fails on the vectors of `box_area`."""
    return ((boxes[:, 2:3] - boxes[:, :1]) * (boxes[:, 3:] - boxes[:, 1:2])).clamp(min=1e-12)


def intersections(these: Tensor, those: Tensor) -> Tensor:
    """Boxes (N, 4) and (M, 4) -> the areas (N, M) that they share."""
    across, down = (
        these[:, axis + 2, None].minimum(those[None, :, axis + 2])
        - these[:, axis, None].maximum(those[None, :, axis])
        for axis in (0, 1)
    )
    return across.clamp(min=0) * down.clamp(min=0)
