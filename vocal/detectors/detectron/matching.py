"""Labelling regions against a photo's boxes."""

from dataclasses import dataclass

import torch
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.sampling import subsample_labels
from torch import Tensor
from torchvision.ops import box_iou

from vocal.detectors.detectron.photos import BoxedPhoto

BACKGROUND = -2
_SKIPPED = -1  # detectron2's sampler passes over this label
_IGNORE_IOU = 0.5
_FOREGROUND_SHARE = 0.25


@dataclass(frozen=True)
class Matched:
    boxes: Tensor  # (R, 4)
    classes: Tensor  # (R,), or BACKGROUND
    objects: Tensor  # (R,), the row of the photo's best box

    def __getitem__(self, rows: Tensor) -> "Matched":
        return Matched(self.boxes[rows], self.classes[rows], self.objects[rows])

    @property
    def foreground(self) -> Tensor:
        return self.classes >= 0


def match(boxes: Tensor, photo: BoxedPhoto, threshold: float) -> Matched:
    """Regions (R, 4) with their labels, less the background ones that lie on an ignored object."""
    objects = torch.zeros(len(boxes), dtype=torch.long, device=boxes.device)
    classes = torch.full_like(objects, BACKGROUND)
    if len(photo.boxes):
        overlap, objects = box_iou(boxes, photo.boxes).max(1)
        classes = torch.where(overlap >= threshold, photo.classes[objects], classes)
    classes[(box_iou(boxes, photo.ignored) >= _IGNORE_IOU).any(1) & (classes == BACKGROUND)] = _SKIPPED
    return Matched(boxes, classes, objects)[classes != _SKIPPED]


def sample(proposals: Tensor, photo: BoxedPhoto, threshold: float, count: int) -> Matched:
    """Up to `count` of the proposals and the true boxes, at most a quarter of them foreground."""
    matched = match(torch.cat([photo.boxes, proposals]), photo, threshold)
    return matched[torch.cat(subsample_labels(matched.classes, count, _FOREGROUND_SHARE, BACKGROUND))]


def regression_loss(
    coder: Box2BoxTransform, deltas: Tensor, regions: list[Matched], photos: list[BoxedPhoto]
) -> Tensor:
    """The L1 error of the foreground's rows of `deltas` (R, 4), over the R regions of all photos."""
    foreground = torch.cat([matched.foreground for matched in regions])
    truth = [photo.boxes[m.objects[m.foreground]] for m, photo in zip(regions, photos, strict=True)]
    wanted = coder.get_deltas(torch.cat([matched.boxes for matched in regions])[foreground], torch.cat(truth))
    return (deltas[foreground] - wanted).abs().sum() / max(1, len(deltas))
