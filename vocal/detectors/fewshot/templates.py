"""A search by template, for a class whose examples OWL-ViT does not see as objects: crowns in a plantation.

A template is how the examples differ from the same boxes moved aside, in DINOv2's middle layer. Without
that contrast it would match anywhere on the texture, and not at an object's middle.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, pad
from torchvision.ops import box_area, nms

from vocal.bank.bank import Template
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.fewshot.views import to_photo, to_shares
from vocal.detectors.tiles import Window, uncut
from vocal.encoders.appearance import GRID
from vocal.encoders.dense import overlap_weights

_BINS, _CHANNELS = 5, 24
_LONE_EXAMPLE_SHARE, _WEAKEST_MATCH = 0.26, 0.08
_FEWEST_TOKENS = 0.8  # across an object; a smaller one has no pattern
_LONE_APPEARANCE_SHARE = 0.85
_SAME_SIZE = 1e-4  # of a photo's side


def whitening_of(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """(N, W) -> the mean (W,) and the axes (W, W), largest first, each shrunk by its spread."""
    variances, axes = torch.linalg.eigh(tokens.T.cov(correction=0))
    spread = (variances.clamp(min=0) + variances.mean() + 1e-12).sqrt()
    return tokens.mean(0), (axes / spread).flip(1)


def template_of(
    examples: Iterable[tuple[list[Window], Tensor, Tensor]], size: Tensor, settings: Settings
) -> Template | None:
    """From each example's views, their maps, and its box (4,). `size` (2,) is in shares of a photo."""
    (width, height), maps, boxes, pooled, sides = size.tolist(), [], [], [], []
    for windows, tokens, box in examples:
        if not tokens.numel():
            return None
        view = min(
            _searched(len(windows), width, height, settings),
            key=lambda one: (to_shares(box, windows[one]).view(2, 2).mean(0) - 0.5).abs().max(),
        )
        last, middle = _layers(tokens[view])
        maps.append(middle)
        boxes.append(to_shares(box, windows[view]))
        sides.append(to_shares(box, windows[0]).view(2, 2).diff(dim=0)[0])
        pooled.append(_pooled(last, boxes[-1][None])[0])
    if torch.stack([box[2:] - box[:2] for box in boxes]).median() * len(maps[0]) < _FEWEST_TOKENS:
        return None
    mean, axes = whitening_of(torch.cat(maps).flatten(0, 1))
    basis = torch.cat([(mean @ axes[:, :_CHANNELS])[None], axes[:, :_CHANNELS]])
    shifts = torch.cartesian_prod(*[torch.linspace(-0.7, 0.7, 7)] * 2)
    shifts = pad(shifts[shifts.abs().amax(1) > 0.4], (0, 0, 1, 0)).repeat(1, 2)  # the first stays in place
    contrasts = []
    for middle, box in zip(maps, boxes, strict=True):
        patterns = _patterns(
            middle, basis, box + shifts * (box[2:] - box[:2]).repeat(2), settings.templates.context
        )
        contrasts.append(patterns[0] - patterns[1:].mean(0))
    # A box of the very size of an earlier one is a window that the user has confirmed.
    drawn = ~(torch.cdist(torch.stack(sides), torch.stack(sides), p=math.inf) < _SAME_SIZE).tril(-1).any(1)
    pattern = _matcher(torch.stack(contrasts), drawn, _LONE_EXAMPLE_SHARE).view(-1, _BINS, _BINS)
    appearance = _matcher(torch.stack(pooled), drawn, _LONE_APPEARANCE_SHARE)
    return Template(pattern, width, height, "", basis, appearance)


def _matcher(examples: Tensor, drawn: Tensor, lone_share: float) -> Tensor:
    """(K, F) -> (F,): their mean, scaled so that its product with a further object is about 1.

    Confirmed windows were found for being alike, so only those `drawn` (K,) say how alike objects are.
    """
    own = examples[drawn]
    usual = (own * normalize(own.sum(0) - own)).sum(1).mean() if len(own) > 1 else lone_share * own.norm()
    usual = usual * own.mean(0).norm() / examples.mean(0).norm()
    return normalize(examples.mean(0), dim=0) / usual.clamp(min=_WEAKEST_MATCH)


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
        match = _patterns(middle, template.basis, shares, search.context) @ template.pattern.flatten()
        # The pattern fits any blob. Only one that also looks like the examples is of their class.
        match -= search.unlike_penalty * (search.alike - _pooled(last, shares) @ template.look).clamp(min=0)
        boxes = to_photo(shares.clamp(0, 1), windows[view])
        kept = uncut(boxes, windows[view], (width, height)) & (box_area(boxes) > 0)
        found.append(torch.cat([boxes, match[:, None]], 1)[kept])
    best = torch.cat(found)
    best = best[nms(best[:, :4], best[:, 4], search.nms_iou)[: search.windows * len(windows)]]
    return torch.cat([best[:, :4], (search.slope * (best[:, 4:] - search.midpoint)).sigmoid()], 1)


def _layers(tokens: Tensor) -> tuple[Tensor, ...]:
    """DINOv2's last and middle layer, (G, G, W) each."""
    return tokens.float().unflatten(0, (GRID, GRID)).chunk(2, -1)


def _searched(views: int, width: float, height: float, settings: Settings) -> range:
    return range(1, views) if views > 1 and math.sqrt(width * height) < 2 * settings.views.small else range(1)


def _patterns(tokens: Tensor, basis: Tensor, boxes: Tensor, context: float) -> Tensor:
    """Tokens (G, G, W) and boxes (N, 4) in [0, 1] -> (N, channels * bins * bins), of unit length.

    An integral image makes a bin's sum cost four samples.
    """
    integral = pad((tokens @ basis[1:] - basis[0]).permute(2, 0, 1).cumsum(1).cumsum(2), (1, 0, 1, 0))
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * context
    xs, ys = (centres[..., None] + sides[..., None] * torch.linspace(-0.5, 0.5, _BINS + 1)).unbind(1)
    points = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), -1).clamp(0, 1) * 2 - 1
    corners = grid_sample(integral[None], points.flatten(1, 2)[None], align_corners=True)[0]
    sums = corners.unflatten(2, (_BINS + 1, _BINS + 1)).diff(dim=2).diff(dim=3)
    return normalize(sums.transpose(0, 1).flatten(1))
