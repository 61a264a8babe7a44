"""A trained network from a photo to its objects, as a function that `torch.export` can trace."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from vocal.detectors.model import Head, Nesting, SearchPlan
from vocal.detectors.selection import traceable_select
from vocal.detectors.trained import backbones, network, student
from vocal.detectors.trained.file import STUDENT, TrainedDetector
from vocal.detectors.trained.rounding import unpacked_weights
from vocal.detectors.trained.voting import NMS_IOU, voted, voted_locally
from vocal.support.errors import VocalError

_HEAD = Head(None, SearchPlan(False), nms_iou=NMS_IOU, object_iou=0.8, nesting=Nesting())
_STUDENT_HEAD = replace(_HEAD, object_iou=0.6, nesting=Nesting(inner=0.5, outer=0.6))
_LEAST_STUDENT_SCORE = 0.02


@dataclass(frozen=True)
class Scored:
    boxes: Tensor  # (N, 4), in the photo's pixels
    scores: Tensor  # (N, C)


def head_of(trained: TrainedDetector) -> Head:
    return (_STUDENT_HEAD if trained.architecture == STUDENT else _HEAD).with_rules_of(trained)


class TrainedGraph(nn.Module):
    def __init__(self, trained: TrainedDetector) -> None:
        super().__init__()
        self.classes, self.side, self.head = len(trained.names), trained.side, head_of(trained)
        self.views, self.is_student = trained.views, trained.architecture == STUDENT
        if not self.is_student and trained.architecture not in backbones.BACKBONES:
            raise VocalError(f"this VOCAL does not know the architecture {trained.architecture}; upgrade it")
        self.network: Any = (
            student.StudentNetwork(self.classes)
            if self.is_student
            else network.Network(trained.architecture, self.classes, False)
        )
        try:
            self.network.load_state_dict(unpacked_weights(trained.weights))
        except RuntimeError:
            raise VocalError(
                f"the detector's weights do not fit {trained.architecture}; train it again"
            ) from None
        # Few runtimes can antialias, so a large photo is sampled more finely and then halved.
        reduction = 1 if self.is_student else max(1, max(trained.usual_photo) / self.side)
        self._samples = [samples for samples in (4, 2, 1) if 0.75 * samples <= reduction]
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(H, W, 3) -> boxes (N, 4), scores (N,) and classes (N,), best first, as `select` gives them."""
        found = self.scored(image, self.side)
        return traceably_selected(found.boxes, *found.scores.max(1), image, self.head)

    def scored(self, image: Tensor, side: int) -> Scored:
        """With the longer side of `image` (H, W, 3) resized to `side`."""
        pixels = image[None].permute(0, 3, 1, 2).float()
        views = [self.cells(pixels, round(zoom * side), mirrored) for zoom, mirrored in self.views]
        boxes, scores, best = map(torch.cat, zip(*views, strict=True))
        if self.is_student:
            likely = best > _LEAST_STUDENT_SCORE
            boxes, scores = boxes[likely], scores[likely]
        else:
            with torch.autocast(boxes.device.type, enabled=False):
                rows, boxes = voted(boxes, best, scores.argmax(1))
            scores = scores[rows]
        return Scored(boxes * _corner(image.shape[1], image.shape[0]).to(boxes), scores)

    def cells(self, pixels: Tensor, side: int, mirrored: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """(1, 3, H, W) -> boxes (N, 4) in [0, 1], scores (N, C), and each cell's best (N,) or 0 if beaten."""
        rows, columns = _input_size(pixels.shape[2], pixels.shape[3], side, self.network.multiple)
        for samples in self._samples:
            pixels = interpolate(pixels, (rows * samples, columns * samples), mode="bilinear")
        logits, boxes = (part[0] for part in self.network(pixels.flip(3) if mirrored else pixels)[:2])
        boxes, scores = (boxes / _corner(columns, rows).to(boxes)).clamp(0.0, 1.0), logits.sigmoid()
        if mirrored:
            boxes = torch.stack([1 - boxes[:, 2], boxes[:, 1], 1 - boxes[:, 0], boxes[:, 3]], 1)
        best = scores.amax(1)
        if self.is_student:
            return boxes, scores, best
        labels = labels_of(scores)
        grid = [2 * length // self.network.backbone.patch for length in (rows, columns)]
        boxes, best = voted_locally(boxes.mT.reshape(4, *grid), best.reshape(grid), labels.reshape(grid))
        return boxes.flatten(1).mT, scores, best.flatten()


def labels_of(scores: Tensor) -> Tensor:
    """(N, C) -> (N,): `argmax` as floats, since that is wrong in OpenCV 4."""
    count = scores.shape[1]
    ranks = torch.arange(count, 0, -1, device=scores.device)[None].float()
    return count - ((1 - (scores < scores.amax(1, keepdim=True)).float()) * ranks).amax(1)


def traceably_selected(
    boxes: Tensor, scores: Tensor, labels: Tensor, image: Tensor, head: Head
) -> tuple[Tensor, Tensor, Tensor]:
    longer = torch.scalar_tensor(torch.sym_max(image.shape[0], image.shape[1]), dtype=torch.float32)
    best, scores = traceable_select(boxes / longer, scores, labels, head)
    return boxes[best], scores, labels[best]


def _input_size(height: Any, width: Any, side: int, multiple: int) -> tuple[Any, Any]:
    """For a photo whose longer side becomes `side`. The sizes may be symbolic."""
    longer = torch.sym_max(height, width)
    rows, columns = (
        torch.sym_max(1, (n * side // longer + multiple // 2) // multiple) for n in (height, width)
    )
    return multiple * rows, multiple * columns


def _corner(width: Any, height: Any) -> Tensor:
    return torch.stack([torch.scalar_tensor(side, dtype=torch.float32) for side in (width, height)]).repeat(2)
