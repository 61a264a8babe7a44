"""A trained network as a `Model`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, pad
from torchvision.ops import box_iou, nms

from vocal.detectors.model import Head, Instances, Model, ModelInfo, Nesting, SearchPlan
from vocal.detectors.selection import traceable_select
from vocal.detectors.trained import backbones, network, student
from vocal.detectors.trained.file import STUDENT, TrainedDetector
from vocal.detectors.trained.rounding import keep_rounded, unpacked_weights
from vocal.formats.lazy_photo import Photo
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime

_HEAD = Head(None, SearchPlan(False), nms_iou=0.45, object_iou=0.8, nesting=Nesting())
_STUDENT_HEAD = replace(_HEAD, object_iou=0.6, nesting=Nesting(inner=0.5, outer=0.6))
_LEAST_SCORE, _LEAST_STUDENT_SCORE, _MOST_CELLS, _VOTING_IOU = 0.01, 0.02, 4000, 0.6
_MOST_SAMPLES = 4  # along each side of a resized pixel


@dataclass(frozen=True)
class Scored:
    boxes: Tensor  # (N, 4), in the photo's pixels
    scores: Tensor  # (N, C)


def refuse_to_learn(*_: object) -> NoReturn:
    raise VocalError(
        "a trained detector cannot take new classes, examples or negatives; "
        "add them to its labels, and train again"
    )


def head_of(trained: TrainedDetector) -> Head:
    return (_STUDENT_HEAD if trained.architecture == STUDENT else _HEAD).with_rules_of(trained)


class TrainedGraph(nn.Module):
    """From a photo's bytes (H, W, 3), as a function that `torch.export` can trace."""

    def __init__(self, trained: TrainedDetector) -> None:
        super().__init__()
        count, self._side, self._head = len(trained.names), trained.side, head_of(trained)
        self._views = trained.views
        self._is_student = trained.architecture == STUDENT
        if not self._is_student and trained.architecture not in backbones.BACKBONES:
            raise VocalError(f"this VOCAL does not know the architecture {trained.architecture}; upgrade it")
        self.network: Any = (
            student.StudentNetwork(count)
            if self._is_student
            else network.Network(trained.architecture, count, False)
        )
        self.network.load_state_dict(unpacked_weights(trained.weights))
        # Few runtimes can antialias, so a large photo is sampled more finely and then averaged.
        self._samples = (
            1
            if self._is_student
            else min(_MOST_SAMPLES, max(1, round(max(trained.usual_photo) / self._side)))
        )
        self.eval().requires_grad_(False)

    def scored(self, image: Tensor) -> Scored:
        pixels = image[None].permute(0, 3, 1, 2).float()
        views = [self._cells(pixels, round(zoom * self._side), mirrored) for zoom, mirrored in self._views]
        boxes, scores = map(torch.cat, zip(*views, strict=True))
        if self._is_student:
            likely = scores.amax(1) > _LEAST_STUDENT_SCORE
            boxes, scores = boxes[likely], scores[likely]
        else:
            boxes, scores = _voted(boxes, scores)
        return Scored(boxes * _corner(image.shape[1], image.shape[0]).to(boxes), scores)

    def _cells(self, pixels: Tensor, side: int, mirrored: bool) -> tuple[Tensor, Tensor]:
        """Boxes (N, 4) in [0, 1], and scores (N, C)."""
        rows, columns = _input_size(pixels.shape[2], pixels.shape[3], side, self.network.multiple)
        pixels = interpolate(pixels, (rows * self._samples, columns * self._samples), mode="bilinear")
        pixels = avg_pool2d(pixels, self._samples) if self._samples > 1 else pixels
        logits, boxes = (part[0] for part in self.network(pixels.flip(3) if mirrored else pixels)[:2])
        left, top, right, bottom = (boxes / _corner(columns, rows).to(boxes)).clamp(0.0, 1.0).unbind(1)
        sides = (1 - right, top, 1 - left, bottom) if mirrored else (left, top, right, bottom)
        return torch.stack(sides, 1), logits.sigmoid()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (N, 4), scores (N,) and classes (N,), best first, as `select` gives them."""
        found = self.scored(image)
        return traceably_selected(found.boxes, *found.scores.max(1), image, self._head)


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


def _voted(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Of each object's cells, the best one's scores and their mean box. The boxes (N, 4) are in [0, 1]."""
    best, labels = scores.max(1)
    best = best * (boxes[:, 2:] > boxes[:, :2]).all(1)
    least = pad(best, (0, _MOST_CELLS)).topk(_MOST_CELLS).values[-1].clamp(min=_LEAST_SCORE)
    likely = best > least
    boxes, scores, best, labels = boxes[likely], scores[likely], best[likely], labels[likely]
    apart = boxes + 2 * labels[:, None]
    kept = nms(apart, best, _HEAD.nms_iou)
    votes = (box_iou(apart[kept], apart) > _VOTING_IOU) * best.square()
    with torch.autocast(boxes.device.type, enabled=False):
        return votes @ boxes / votes.sum(1, keepdim=True).clamp(min=1e-12), scores[kept]


class TrainedModel(Model[Scored]):
    def __init__(self, trained: TrainedDetector, runtime: Runtime) -> None:
        self._trained, self._graph = trained, TrainedGraph(trained).to(runtime.device)
        self._slow = trained.architecture == backbones.DINO  # the others are quicker than the cache
        code = code_digest(__file__, *(str(module.__file__) for module in (backbones, network, student)))
        self.info = ModelInfo(
            runtime,
            trained.architecture,
            refuse_to_learn,
            lambda: digest(trained.network_key, code, runtime.dtype),
            Scored if self._slow else None,
        )

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[Scored]:
        runtime, result = self.info.runtime, []
        for photo in photos:
            with runtime.autocast() if self._slow else torch.no_grad():
                found = self._graph.scored(torch.from_numpy(np.array(photo.image)).to(runtime.device))
            result.append(Scored(found.boxes.cpu(), found.scores.cpu()))
        return result

    def predict(self, features: Scored, head: Head, photo: Photo) -> Instances:
        return Instances(features.boxes, features.scores, features.scores.argmax(1))

    def prepare(self, _: object) -> Head:
        return replace(head_of(self._trained), traceable=self._traceable)

    def _traceable(self, _: tuple[int, int]) -> TrainedGraph:
        keep_rounded(graph := TrainedGraph(self._trained))
        return graph
