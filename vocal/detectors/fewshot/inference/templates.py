"""The search by template, which banks of version 2 hold for classes that OWL-ViT does not see as objects."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_area, nms

from vocal.bank.bank import Template
from vocal.detectors.fewshot.inference.predict import with_boxes
from vocal.detectors.fewshot.pooling import integral_of, pooled
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.fewshot.views import to_photo
from vocal.detectors.model import Instances
from vocal.detectors.tiles import Window, uncut
from vocal.encoders.appearance import GRID
from vocal.encoders.dense import overlap_weights


def _pooled(tokens: Tensor, boxes: Tensor) -> Tensor:
    """Tokens (G, G, W) and boxes (N, 4) in [0, 1] -> (N, W), of unit length."""
    return normalize(overlap_weights(boxes, len(tokens)) @ tokens.flatten(0, 1))


def find_windows(windows: list[Window], maps: Tensor, template: Template, settings: Settings) -> Tensor:
    """(N, 5), best first: corners in the photo's pixels, then the score."""
    (_, _, width, height), found, search = windows[0], [torch.empty(0, 5)], settings.templates
    assert template.basis is not None and template.look is not None
    for view in _searched(len(windows), template.width, template.height, settings) if maps.numel() else ():
        (left, top, right, bottom), (last, middle) = windows[view], _layers(maps[view])
        sides = template.width * width / (right - left), template.height * height / (bottom - top)
        steps = (max(search.shortest_step, side / search.steps_across) for side in sides)
        centres, reach = (
            torch.cartesian_prod(*(torch.arange(0, 1, s) for s in steps)),
            torch.tensor(sides) / 2,
        )
        shares = torch.cat([centres - reach, centres + reach], 1)
        integral = integral_of(middle @ template.basis[1:] - template.basis[0])
        bins = pooled(integral, shares, template.pattern.shape[-1], search.context).movedim(3, 1)
        match = normalize(bins.flatten(1)) @ template.pattern.flatten()
        # The pattern fits any blob. Only one that also looks like the examples is of their class.
        match -= search.unlike_penalty * (search.alike - _pooled(last, shares) @ template.look).clamp(min=0)
        boxes = to_photo(shares.clamp(0, 1), windows[view])
        kept = uncut(boxes, windows[view], (width, height)) & (box_area(boxes) > 0)
        found.append(torch.cat([boxes, match[:, None]], 1)[kept])
    best = torch.cat(found)
    best = best[nms(best[:, :4], best[:, 4], search.nms_iou)[: search.windows * len(windows)]]
    return torch.cat([best[:, :4], (search.slope * (best[:, 4:] - search.midpoint)).sigmoid()], 1)


def with_matches(instances: Instances, matches: dict[int, Tensor]) -> Instances:
    """Followed by what `find_windows` gave for each class."""
    for i, rows in matches.items():
        instances = with_boxes(instances, rows[:, :4], rows[:, 4], torch.full_like(rows[:, 4], i).long())
    return instances


def _layers(tokens: Tensor) -> tuple[Tensor, ...]:
    """DINOv2's last and middle layer, (G, G, W) each."""
    return tokens.float().unflatten(0, (GRID, GRID)).chunk(2, -1)


def _searched(views: int, width: float, height: float, settings: Settings) -> range:
    return range(1, views) if views > 1 and math.sqrt(width * height) < 2 * settings.views.small else range(1)
