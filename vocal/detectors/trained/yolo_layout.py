"""A trained network in YOLO's layout. No shape depends on the data, so most runtimes can load it."""

import torch
from torch import Tensor, nn

from vocal.detectors.selection import areas, intersections, nesting_factors
from vocal.detectors.trained.graph import TrainedGraph, labels_of
from vocal.detectors.trained.voting import LEAST_SCORE, VOTING_IOU
from vocal.formats.lazy_photo import Size
from vocal.support.errors import VocalError

_USUAL_INPUT, _MOST_INPUT = 1920, 8192  # sides of the input, whose pixels take 12 bytes each
_FEWEST_BOXES, _MOST_BOXES, _CELLS_A_BOX = 200, 1000, 16
_ROUNDS = 6  # the longest chain of boxes that suppress each other


class YoloGraph(nn.Module):
    """Boxes that the library would suppress score 0, so a consumer's own NMS finds nothing left to do."""

    def __init__(self, graph: TrainedGraph) -> None:
        super().__init__()
        self.trained = graph
        head, ids = graph.head, torch.arange(graph.classes)
        self.ids = nn.Buffer(ids[None].float())
        self.limits = nn.Buffer(head.same_object_iou(ids, ids).where(ids[:, None] != ids, head.nms_iou))
        self.overlaps = None if head.overlaps is None else nn.Buffer(head.overlaps.float())
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        """(1, 3, H, W) from 0 to 1 -> (1, 4 + C, K): each box's middle, width and height, and its scores."""
        head = self.trained.head
        boxes, by_class, best = self.trained.cells(255 * images, self.trained.side)
        count = min(len(best), _MOST_BOXES, max(_FEWEST_BOXES, len(best) // _CELLS_A_BOX))
        scores, rows = best.reshape(1, -1).topk(count)
        scores, rows = scores.mT, rows.reshape(count)  # OpenCV 4 cannot broadcast a vector, so it is a column
        boxes, scores = boxes.index_select(0, rows), scores * (scores > LEAST_SCORE)
        members = (labels_of(by_class.index_select(0, rows))[:, None] == self.ids).float()

        def between(table: Tensor) -> Tensor:
            """(C, C) -> (K, K)"""
            return members @ table @ members.mT

        same = members @ members.mT
        iou = _iou(boxes) * same
        votes = (iou > VOTING_IOU) * (scores * scores).mT
        scores = _unsuppressed(scores, iou > head.nms_iou)
        boxes = votes @ boxes / (votes.sum(1, keepdim=True) + 1e-12)
        scores = _unsuppressed(scores, _iou(boxes) > between(self.limits))
        if head.nesting:
            barred = None if self.overlaps is None else between(self.overlaps) < 0
            own = boxes, scores[:, 0]
            scores = scores * nesting_factors(*own, *own, same > 0, barred, head.nesting)[:, None]
        boxes = boxes * boxes.new_tensor([images.shape[3], images.shape[2]] * 2)
        parts = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], members * scores
        return torch.cat(parts, 1).mT[None]


def in_yolo_layout(graph: nn.Module | None, size: Size, is_given: bool) -> tuple[YoloGraph, Size]:
    """With its input's size. That of large usual photos is reduced, unless the user gave it."""
    if not isinstance(graph, TrainedGraph) or graph.is_student:
        raise VocalError("YOLO's layout is for a small or nano detector, from `vocal train --size`")
    scale = 1 if is_given else min(1, max(_USUAL_INPUT, graph.side) / max(size))
    if max(size) * scale > _MOST_INPUT:
        raise VocalError(f"a fixed input has at most {_MOST_INPUT:,} pixels a side")
    return YoloGraph(graph), (max(1, round(size[0] * scale)), max(1, round(size[1] * scale)))


def _iou(boxes: Tensor) -> Tensor:
    shared, own = intersections(boxes, boxes), areas(boxes)
    return shared / (own + own.mT - shared)


def _unsuppressed(scores: Tensor, overlapping: Tensor) -> Tensor:
    """Greedy NMS as matrix products (Zheng et al., 2021). It sets some of `scores` (K, 1) to 0."""
    better = overlapping.float() * (scores.mT > scores).float()
    kept = alive = (scores > 0).float()
    for _ in range(_ROUNDS):
        kept = (alive - better @ kept).relu()
    return scores * kept
