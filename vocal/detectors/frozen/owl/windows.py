"""A search by template, for a class whose examples OWL-ViT does not see as objects: crowns in a plantation.

A template is how the examples differ from the same boxes moved aside, in DINOv2's middle layer. Without
that contrast it would match anywhere on the texture, and not at an object's middle.
"""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, pad
from torchvision.ops import box_area, nms

from vocal.bank.bank import Template
from vocal.detectors.frozen.owl.views import SMALL, View
from vocal.detectors.tiles import uncut
from vocal.encoders.dense import overlap_weights

Tokens = Callable[[View], tuple[Tensor, Tensor] | None]  # as `Eyes.tokens`

_BINS, _CONTEXT, _CHANNELS = 5, 1.15, 24
_STEPS_ACROSS, _SHORTEST_STEP = 6, 1 / 96
_NMS_IOU, _WINDOWS = 0.25, 300
_LONE_EXAMPLE_SHARE, _WEAKEST_MATCH = 0.26, 0.08
_FEWEST_TOKENS = 0.8  # across an object; a smaller one has no pattern
_LONE_LOOK_SHARE, _ALIKE, _UNLIKE_PENALTY = 0.85, 0.75, 4.0
_SAME_SIZE = 1e-4  # of a photo's side
_SLOPE, _MIDPOINT = 4.0, 0.87


def whitening_of(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """(N, W) -> the mean (W,) and the axes (W, W), largest first, each shrunk by its spread."""
    variances, axes = torch.linalg.eigh(tokens.T.cov(correction=0))
    spread = (variances.clamp(min=0) + variances.mean() + 1e-12).sqrt()
    return tokens.mean(0), (axes / spread).flip(1)


def template_of(
    examples: Iterable[tuple[list[View], Tensor]], tokens: Tokens, size: Tensor
) -> Template | None:
    """From each example's views and box (4,). `size` (2,) is the class's usual one, as shares of a photo."""
    (width, height), maps, boxes, looks, sides = size.tolist(), [], [], [], []
    for views, box in examples:
        view = min(
            _searched(views, width, height),
            key=lambda one: (one.to_shares(box).view(2, 2).mean(0) - 0.5).abs().max(),
        )
        if (layers := tokens(view)) is None:
            return None
        maps.append(layers[1])
        boxes.append(view.to_shares(box))
        sides.append(views[0].to_shares(box).view(2, 2).diff(dim=0)[0])
        looks.append(_looks(layers[0], boxes[-1][None])[0])
    if torch.stack([box[2:] - box[:2] for box in boxes]).median() * len(maps[0]) < _FEWEST_TOKENS:
        return None
    mean, axes = whitening_of(torch.cat(maps).flatten(0, 1))
    basis = torch.cat([(mean @ axes[:, :_CHANNELS])[None], axes[:, :_CHANNELS]])
    shifts = torch.cartesian_prod(*[torch.linspace(-0.7, 0.7, 7)] * 2)
    shifts = pad(shifts[shifts.abs().amax(1) > 0.4], (0, 0, 1, 0)).repeat(1, 2)  # the first stays in place
    contrasts = []
    for middle, box in zip(maps, boxes, strict=True):
        patterns = _patterns(middle, basis, box + shifts * (box[2:] - box[:2]).repeat(2))
        contrasts.append(patterns[0] - patterns[1:].mean(0))
    # A box of the very size of an earlier one is a window that the user has confirmed.
    drawn = ~(torch.cdist(torch.stack(sides), torch.stack(sides), p=math.inf) < _SAME_SIZE).tril(-1).any(1)
    pattern = _matcher(torch.stack(contrasts), drawn, _LONE_EXAMPLE_SHARE).view(-1, _BINS, _BINS)
    look = _matcher(torch.stack(looks), drawn, _LONE_LOOK_SHARE)
    return Template(pattern, width, height, "", basis, look)


def _matcher(examples: Tensor, drawn: Tensor, lone_share: float) -> Tensor:
    """(K, F) -> (F,): their mean, scaled so that its product with a further object is about 1.

    Confirmed windows were found for being alike, so only those `drawn` (K,) say how alike objects are.
    """
    own = examples[drawn]
    usual = (own * normalize(own.sum(0) - own)).sum(1).mean() if len(own) > 1 else lone_share * own.norm()
    usual = usual * own.mean(0).norm() / examples.mean(0).norm()
    return normalize(examples.mean(0), dim=0) / usual.clamp(min=_WEAKEST_MATCH)


def _looks(tokens: Tensor, boxes: Tensor) -> Tensor:
    """Tokens (G, G, W) and boxes (N, 4) in [0, 1] -> (N, W), of unit length."""
    return normalize(overlap_weights(boxes, len(tokens)) @ tokens.flatten(0, 1))


def find_windows(views: list[View], tokens: Tokens, template: Template) -> Tensor:
    """(N, 5), best first: corners in the photo's pixels, then the score."""
    (_, _, width, height), found = views[0].window, [torch.empty(0, 5)]
    for view in _searched(views, template.width, template.height):
        if (layers := tokens(view)) is None or template.basis is None or template.look is None:
            continue
        left, top, right, bottom = view.window
        sides = template.width * width / (right - left), template.height * height / (bottom - top)
        steps = (max(_SHORTEST_STEP, side / _STEPS_ACROSS) for side in sides)
        centres, reach = (
            torch.cartesian_prod(*(torch.arange(0, 1, s) for s in steps)),
            torch.tensor(sides) / 2,
        )
        shares = torch.cat([centres - reach, centres + reach], 1)
        match = _patterns(layers[1], template.basis, shares) @ template.pattern.flatten()
        # The pattern fits any blob. Only one that also looks like the examples is of their class.
        match -= _UNLIKE_PENALTY * (_ALIKE - _looks(layers[0], shares) @ template.look).clamp(min=0)
        boxes = view.to_photo(shares.clamp(0, 1))
        kept = uncut(boxes, view.window, views[0].window[2:]) & (box_area(boxes) > 0)
        found.append(torch.cat([boxes, match[:, None]], 1)[kept])
    windows = torch.cat(found)
    windows = windows[nms(windows[:, :4], windows[:, 4], _NMS_IOU)[: _WINDOWS * len(views)]]
    return torch.cat([windows[:, :4], (_SLOPE * (windows[:, 4:] - _MIDPOINT)).sigmoid()], 1)


def _searched(views: list[View], width: float, height: float) -> list[View]:
    return views[1:] if len(views) > 1 and math.sqrt(width * height) < 2 * SMALL else views[:1]


def _patterns(tokens: Tensor, basis: Tensor, boxes: Tensor) -> Tensor:
    """Tokens (G, G, W) and boxes (N, 4) in [0, 1] -> (N, channels * bins * bins), of unit length.

    An integral image makes a bin's sum cost four samples.
    """
    integral = pad((tokens @ basis[1:] - basis[0]).permute(2, 0, 1).cumsum(1).cumsum(2), (1, 0, 1, 0))
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * _CONTEXT
    xs, ys = (centres[..., None] + sides[..., None] * torch.linspace(-0.5, 0.5, _BINS + 1)).unbind(1)
    points = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), -1).clamp(0, 1) * 2 - 1
    corners = grid_sample(integral[None], points.flatten(1, 2)[None], align_corners=True)[0]
    sums = corners.unflatten(2, (_BINS + 1, _BINS + 1)).diff(dim=2).diff(dim=3)
    return normalize(sums.transpose(0, 1).flatten(1))
