"""Calibrated logits for the classes that have words and no example.

How high OWL-ViT and SigLIP score a name depends on the word and on the scene. So a small network reads each
logit beside those of the rest of the photo, and beside those of the boxes around and within the box.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_area

from vocal.detectors.fewshot.rescorer import Weights, forward
from vocal.detectors.fewshot.scoring import ClassWeights, Regions, name_logits, starting_logits
from vocal.detectors.frozen.scorer import class_logits
from vocal.detectors.selection import intersections

_NESTED, _SAME_IOU, _ALIKE_AREA = 0.8, 0.5, 0.15
_SHARPNESS, _LOOK_SHARPNESS, _RANGE = 3.0, 15.0, 12.0


def zero_shot_parts(regions: Regions, classes: ClassWeights) -> tuple[Tensor, Tensor, Tensor]:
    """The last three arguments of `name_inputs`."""
    logits = (
        starting_logits(regions, classes),
        name_logits(regions, classes),
        class_logits(regions.encoded, classes.aligned),
    )
    return (
        regions.objectness,
        regions.embeddings[:, classes.aligned.vision.shape[1] : -2],
        torch.stack(logits),
    )


def name_inputs(boxes: Tensor, size: Tensor, objectness: Tensor, looks: Tensor, logits: Tensor) -> Tensor:
    """(N, C, F), the first being the zero-shot logit. No input depends on another class.

    `boxes` (N, 4) are of a photo of this `size` (2,), with OWL-ViT's `objectness` (N, 1) and embeddings
    `looks` (N, E). `logits` (3, N, C) are the zero-shot one, OWL-ViT's and the encoder's.
    """
    shared, areas = intersections(boxes, boxes), box_area(boxes).clamp(min=1e-3)
    same = shared / (areas[:, None] + areas - shared) > _SAME_IOU
    within = (shared / areas[:, None] > _NESTED) & ~same
    alike = areas[:, None] > _ALIKE_AREA * areas
    relations = [within & alike, within & ~alike, (within & alike).T, (within & ~alike).T, same]
    logits = logits.clamp(-_RANGE, _RANGE)
    sharpened = (_SHARPNESS * logits[0]).exp()
    neighbours = ((torch.stack(relations).float() @ sharpened + 1e-20).log() / _SHARPNESS - logits[0]).clamp(
        -3, 4
    )
    centred = normalize(looks - looks.mean(0))
    # Boxes that look alike are likely of one class.
    smoothed = (_LOOK_SHARPNESS * (centred @ centred.T - 2 * same) + objectness.T).softmax(1) @ logits
    usual = objectness.T.softmax(1) @ logits
    share = areas[:, None] / size.prod()
    columns = [
        *logits,
        *neighbours,
        *(smoothed - logits),
        *(logits - usual),
        *(logits - logits.amax(1, keepdim=True)).clamp(min=-8),
        objectness,
        objectness - objectness.max(),
        share.log() / 2,
        share**4,  # the whole frame
    ]
    return torch.stack([column.expand_as(logits[0]) for column in columns], 2)


def correction(
    boxes: Tensor, size: Tensor, regions: Regions, classes: ClassWeights, weights: Weights
) -> Tensor:
    """(N, C): what to add to the zero-shot logits. It is 0 for a class that has examples."""
    objectness, looks, logits = zero_shot_parts(regions, classes)
    inputs = name_inputs(boxes, size, objectness, looks, logits)
    return forward(weights, inputs)[..., 0] * ~classes.aligned.vision.any(1)
