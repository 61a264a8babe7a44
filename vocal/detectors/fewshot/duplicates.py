"""Learnt duplicate removal: one class's boxes in a photo are scored again, each beside the others.

NMS compares IoUs, and so keeps a box on a part of an object and one around a group. A rule on nesting would
lose a small object in front of a large one. A network weighs both boxes' scores and sizes instead.
"""

import torch
from torch import Tensor
from torchvision.ops import box_area

from vocal.detectors.selection import intersections

_NESTED = 0.5, 0.9  # the share of a box within another, from where it starts to count to where it fully does


def relations_of(boxes: Tensor, logits: Tensor, size: Tensor) -> Tensor:
    """(N, F), for at least one box (N, 4) with its logit (N,) in a photo of this `size` (2,)."""
    shared, areas, chances = intersections(boxes, boxes), box_area(boxes).clamp(min=1e-3), logits.sigmoid()
    better, worse = (logits > logits[:, None]).float(), (logits < logits[:, None]).float()
    within = ((shared / areas[:, None] - _NESTED[0]) / (_NESTED[1] - _NESTED[0])).clamp(0, 1)
    overlaps, around = shared / (areas[:, None] + areas - shared), within.T
    likeness = (areas[:, None].minimum(areas) / areas[:, None].maximum(areas)).sqrt()
    sizes, others = (
        (areas / size.prod()).log() / 2,
        (better + worse) * (1 - within) * (1 - around) * chances**2,
    )
    columns = [
        logits,
        (logits - logits.max()).clamp(min=-6),
        (better * chances).sum(1).log1p(),
        others.sum(1).log1p(),
        (others * likeness).sum(1) / (others.sum(1) + 1e-3),
        sizes,
        (areas / size.prod()) ** 4,  # the whole frame
        (worse * around * chances).sum(1).log1p(),
    ]
    for related in (within, within * likeness, around, around * likeness, overlaps):
        columns += [
            (better * related).amax(1),
            *((side * related * chances).amax(1) for side in (better, worse)),
        ]
    return torch.stack(columns, 1)
