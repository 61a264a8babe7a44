"""Windows that look like a class's boxed examples, for the classes whose examples DETR does not find."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_convert, nms, ps_roi_align, roi_align

from vocal.bank.bank import Template
from vocal.detectors.detr.network import DetrView

# Chosen on bccd's first 30 photos, and checked for false alarms on coco-mini's training photos.
_STRIDE, _BINS, _CONTEXT = 16, 5, 1.2
_SCALES, _SCALE_PENALTY = (0.6, 0.78, 1.0, 1.3, 1.7), 0.8  # the match alone is a poor judge of size
_STEPS_ACROSS, _SHORTEST_STEP = 8, 4.0
_CANDIDATES, _NMS_IOU, _WINDOWS = 3000, 0.3, 60
_LONE_EXAMPLE_SHARE, _WEAKEST_MATCH = 0.4, 0.14
_SLOPE, _MIDPOINT = 8.0, 1.0


def _cells(view: DetrView) -> Tensor:
    """(C, H, W): how each cell differs from the photo's mean, at unit length."""
    features = view.maps[1]
    return normalize(features - features.mean((1, 2), keepdim=True), dim=0)


def _with_context(boxes: Tensor) -> list[Tensor]:
    grown = box_convert(boxes, "xyxy", "cxcywh") * boxes.new_tensor([1, 1, _CONTEXT, _CONTEXT])
    return [box_convert(grown, "cxcywh", "xyxy")]


def pattern_of(view: DetrView, box: Tensor) -> Tensor:
    """(C, bins, bins) for one example, averaged over its mirror images. `box` (4,) is in [0, 1]."""
    placed = (box * torch.tensor(view.size * 2))[None].to(view.queries)
    bins = roi_align(_cells(view)[None], _with_context(placed), _BINS, 1 / _STRIDE, 2, aligned=True)[0]
    return (bins + bins.flip(1) + bins.flip(2) + bins.flip(1, 2)) / 4


def merged(examples: Sequence[tuple[Tensor, Tensor]], network: str) -> Template:
    """From each example's pattern and size (2,). A further example would match the result by about 1."""
    patterns, sizes = map(torch.stack, zip(*examples, strict=True))
    flat = patterns.flatten(1)
    if len(flat) > 1:
        usual = (flat * normalize(flat.sum(0) - flat)).sum(1).mean()
    else:
        usual = _LONE_EXAMPLE_SHARE * flat.norm()
    pattern = normalize(flat.mean(0), dim=0) / usual.clamp(min=_WEAKEST_MATCH * _BINS)
    width, height = sizes.quantile(0.5, dim=0).clamp(min=1).tolist()
    return Template(pattern.view_as(patterns[0]), width, height, network)


def find_windows(view: DetrView, template: Template) -> Tensor:
    """(N, 5), best first: corners in [0, 1], then the score."""
    cells, size = _cells(view), view.size
    grids, priors = [], []
    for scale in _SCALES:
        sides = template.width * scale, template.height * scale
        steps = (max(_SHORTEST_STEP, side / _STEPS_ACROSS) for side in sides)
        centres = torch.cartesian_prod(
            *(torch.arange(0, n, step) for n, step in zip(size, steps, strict=True))
        )
        half = torch.tensor(sides) / 2
        grids.append(torch.cat([centres - half, centres + half], 1))
        priors.append(torch.full((len(centres),), 1 - _SCALE_PENALTY * abs(math.log(scale))))
    boxes = torch.cat(grids).to(cells)
    # One map for each bin, so that a window costs 25 samples whatever the number of channels.
    responses = torch.einsum("cij,chw->ijhw", template.pattern.to(cells), cells).flatten(0, 1)
    pooled = ps_roi_align(responses[None], _with_context(boxes), _BINS, 1 / _STRIDE, 2)
    match, best = (pooled.sum((1, 2, 3)) * torch.cat(priors).to(cells)).topk(min(_CANDIDATES, len(boxes)))
    boxes = (boxes[best] / boxes.new_tensor(size * 2)).clamp(0, 1)
    scores = (_SLOPE * (match - _MIDPOINT)).sigmoid()
    return torch.cat([boxes, scores[:, None]], 1)[nms(boxes, match, _NMS_IOU)[:_WINDOWS]]
