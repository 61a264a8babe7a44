"""The whole way from a photo's features to its scored boxes. All classes go through as one batch."""

import torch
from torch import Tensor

from vocal.detectors.fewshot.inference.candidates import candidates_in
from vocal.detectors.fewshot.inference.context import gap_penalties
from vocal.detectors.fewshot.inference.maps import PhotoMaps
from vocal.detectors.fewshot.inference.refining import ReadCrops, refined
from vocal.detectors.fewshot.inference.rescoring import merged, rescored, snapped
from vocal.detectors.fewshot.inference.weights import Weights
from vocal.detectors.fewshot.scoring import Regions, fitted_logits, labels_of, shapes_of
from vocal.detectors.model import Instances
from vocal.detectors.selection import class_nms


def predict(photo: PhotoMaps, regions: Regions, read: ReadCrops, weights: Weights) -> Instances:
    """The proposals with every class's score, then the boxes of the classes that have boxed examples."""
    size, settings, linear = photo.size, weights.settings, weights.classes.classifier.linear
    scores = fitted_logits(regions, shapes_of(photo.boxes, size.prod().sqrt()), weights.classes).sigmoid()
    labels = labels_of(scores, weights.classes)
    if not (boxed := weights.boxed) or not linear:
        return Instances(photo.boxes, scores, labels, linear.margins if linear else None)

    candidates = candidates_in(photo, regions, weights)
    found = rescored(candidates, weights.rescorer, size, settings)
    found = merged(found, len(boxed.ids), settings.dense)
    found = snapped(found, candidates, len(boxed.ids), size, settings.dense)
    if boxed.crops:
        found = refined(found, boxed.crops, boxed.dense.proposed, read, size, settings)
    own = (
        found.logits - gap_penalties(found.logits, boxed.dense.proposed[found.classes], settings)
    ).sigmoid()
    kept = class_nms(found.boxes, own, found.classes, settings.dense.final_iou)

    plain = scores.new_ones(scores.shape[1]).index_fill(0, boxed.ids, 0)
    proposals = Instances(photo.boxes, scores * plain, labels, linear.margins * plain[:, None])
    return with_boxes(proposals, found.boxes[kept], own[kept], boxed.ids[found.classes[kept]])


def with_boxes(instances: Instances, boxes: Tensor, scores: Tensor, classes: Tensor) -> Instances:
    """Followed by boxes (N, 4) that each have a score (N,) for one class (N,) alone."""
    assert instances.labels is not None
    is_own = classes[:, None] == torch.arange(instances.scores.shape[1], device=classes.device)
    return Instances(
        torch.cat([instances.boxes, boxes]),
        torch.cat([instances.scores, scores[:, None] * is_own]),
        torch.cat([instances.labels, classes]),
        instances.margins,
    )
