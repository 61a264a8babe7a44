"""A class's candidate boxes in a photo, each with the features that the rescorer reads.

Candidates are the proposals that the class's head ranks best, and windows from its dense head. No feature
says which class or field it is, so one rescorer serves all.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d, normalize
from torchvision.ops import box_area, nms

from vocal.detectors.fewshot.dense_fit import sides_of
from vocal.detectors.fewshot.pooling import integral_of, planes_of, pooled, stitched
from vocal.detectors.fewshot.region_encoder import RegionFeatures
from vocal.detectors.fewshot.scoring import shape_logits, shapes_of
from vocal.detectors.fewshot.settings import DenseSettings, ScoreSettings
from vocal.detectors.selection import intersections
from vocal.detectors.tiles import Window
from vocal.encoders.fine import FINE_GRID

SIDE_FEATURES = 8
_SCORE_MAPS, _GRID_BINS, _GRID_CONTEXT = 4, 6, 1.5
_STEPS_ACROSS, _LEAST_COSINE, _MANY_LIKELY = 4, 0.2, 0.2
_PRIOR_WEIGHT, _WINDOW_PRIOR, _PATTERN_WEIGHT, _PROPOSED_SLACK = 0.7, -3.0, 6.0, 0.15


@dataclass(frozen=True)
class DenseHead:
    """One class's rows of `Classifier.extras`, with what is settled by them before any photo."""

    parts: dict[str, Tensor]
    anchors: list[tuple[float, float]]  # as `sides_of` gives them
    small: bool  # whether it is searched in the tiles, if there are any

    @classmethod
    def of(cls, extras: dict[str, Tensor], class_id: int, settings: DenseSettings) -> "DenseHead":
        parts = {name: rows[class_id] for name, rows in extras.items()}
        anchors = list(dict.fromkeys(map(tuple, sides_of(parts["anchors"]).tolist())))
        small = math.sqrt(math.prod(anchors[0])) <= settings.largest_in_tiles
        return cls(parts, anchors if parts["searched"] else [], small)


@dataclass(frozen=True)
class Candidates:
    boxes: Tensor  # (N, 4), in the photo's pixels
    inputs: Tensor  # (N, F): `SIDE_FEATURES` times left, top, right and bottom; scalars; the class's facts
    priors: Tensor  # (N,), the logits that the rescorer corrects


@dataclass(frozen=True)
class ProposalScores:
    """One class's, for the N proposals of a photo."""

    logits: Tensor  # (N,), from its head, without the prior on shapes
    starting: Tensor  # (N,), before that head
    named: Tensor  # (N,), OWL-ViT's for the name
    rivals: Tensor  # (N,), the best logit of any other class


class PhotoMaps:
    """A photo's maps as the dense heads read them, with what all classes share."""

    def __init__(self, features: RegionFeatures, windows: list[Window], heads: list[DenseHead]) -> None:
        self.features, self.windows, self.size = features, windows, windows[0][2:]
        self.tokens, self.fine = features.maps.float(), features.fine.float()
        self.fine = self.fine - self.fine.mean(1, keepdim=True)
        weights, means = (
            torch.stack([head.parts[key] for head in heads]) for key in ("token_weights", "token_mean")
        )
        self.foreground = self.tokens @ weights.T - (weights * means).sum(1)  # (V, G * G, C)
        width = self.tokens.shape[2] // 2
        self.directions = normalize(self.tokens[..., :width] - means[0, :width], dim=-1)
        padded = torch.cat([self.foreground, torch.zeros_like(self.foreground[..., :1])], -1)
        self._best, self._second = padded.topk(2).values.unbind(-1)

    def of_class(self, column: int, head: DenseHead) -> Tensor:
        """(K, H, W): the window filter's channels, then the score maps, then the best other class's map."""
        views = slice(1, None) if head.small and len(self.windows) > 1 else slice(1)
        own, directions = self.foreground[views, :, column], self.directions[views]
        best = self._best[views]
        # Objects of one photo are more alike than those of two, so the likeliest ones find the others.
        prototype = normalize((8 * own.flatten()).softmax(0) @ directions.flatten(0, 1), dim=0)
        maps = [
            own,
            (directions @ head.parts["exemplars"].T).amax(-1),
            directions @ prototype,
            self._second[views].where(own >= best, best),
        ]
        coarse = interpolate(planes_of(torch.stack(maps, -1)), FINE_GRID, mode="bilinear")
        planes = torch.cat([planes_of(self.fine[views] @ head.parts["fine_basis"]), coarse], 1)
        return stitched(planes, self.windows[views], self.size)


def candidates_of(
    photo: PhotoMaps,
    column: int,
    head: DenseHead,
    scores: ProposalScores,
    settings: DenseSettings,
    shaping: ScoreSettings,
) -> Candidates:
    planes, size, parts = photo.of_class(column, head), photo.size, head.parts
    scale, side = torch.tensor(size * 2), math.sqrt(math.prod(size))
    fine, maps = integral_of(planes[: settings.channels]), integral_of(planes[settings.channels :])

    def filtered(boxes: Tensor) -> tuple[Tensor, Tensor]:
        bins = pooled(fine, boxes, settings.bins, settings.context).flatten(1)
        return bins, bins @ parts["window_weights"] + parts["window_bias"]

    def cosines(bins: Tensor) -> Tensor:
        return normalize(bins) @ normalize(parts["pattern"], dim=0)

    def checked(windows: Tensor) -> tuple[Tensor, Tensor]:
        windows = (
            windows + filtered(windows)[1][:, 1:].clamp(-0.4, 0.4) * _sides(windows).repeat(1, 2)
        ).clamp(0, 1)
        return windows, cosines(filtered(windows)[0])

    proposals, chances = photo.features.boxes / scale, scores.logits.sigmoid()
    ranks = scores.logits.argsort(descending=True).argsort()
    boxes = proposals[(ranks < settings.proposals) | (scores.logits > settings.likely_logit)]
    is_window = torch.zeros_like(boxes[:, 0])
    unproposed = ((settings.proposed_iou - parts["proposed"]) / _PROPOSED_SLACK).clamp(0, 1)
    if head.anchors:
        peaks, likely = (
            _windows(planes, head, size, settings),
            (settings.likely_window * parts["agreement"]).clamp(min=_LEAST_COSINE),
        )
        windows, alike = checked(peaks[_places(peaks) < settings.first_windows])
        # Most photos have few objects, so the other peaks are looked at only where the first ones are likely.
        many = (alike > likely).float().mean() > _MANY_LIKELY
        windows, alike = map(
            torch.cat,
            zip(
                (windows, alike),
                checked(peaks[many & (_places(peaks) >= settings.first_windows)]),
                strict=True,
            ),
        )
        best = nms(windows, alike + 0.4 * pooled(maps, windows, 1, 0.7)[:, 2, 0, 0], settings.window_iou)
        count = settings.windows + unproposed * settings.first_windows
        windows = windows[best[(_places(best) < count) | (alike[best] > likely)]]
        boxes, is_window = torch.cat([boxes, windows]), torch.cat([is_window, torch.ones_like(windows[:, 0])])

    bins, outputs = filtered(boxes)
    grids, areas = pooled(maps, boxes, _GRID_BINS, _GRID_CONTEXT), box_area(boxes).clamp(min=1e-9)[:, None]
    shared, theirs = intersections(boxes, proposals), box_area(proposals).clamp(min=1e-9)
    overlaps = shared / (areas + theirs - shared)
    overlap, nearest = overlaps.max(1)
    apart = (overlaps < 0.6) * chances
    votes = (overlaps > 0.5) * chances.square()
    voted = (votes @ proposals + 1e-4 * boxes) / (votes.sum(1, keepdim=True) + 1e-4)
    shapes, inner = shapes_of(boxes * scale, side), grids[..., 1:-1, 1:-1].mean((2, 3))
    deviation, spread = shapes - parts["anchors"][0], parts["shape_spread"] + 0.1
    strength, likeness = bins.norm(dim=1) * parts["pattern"].norm(), cosines(bins)
    shaped = shape_logits(shapes, parts["usual_shape"][None], parts["shape_precision"][None], shaping)[:, 0]
    # Along each side, from outside the box to its middle: (N, K, 4, B / 2).
    across, down = grids[:, :_SCORE_MAPS, 1:-1].mean(2), grids[:, :_SCORE_MAPS, :, 1:-1].mean(3)
    profiles = torch.stack([across, down, across.flip(2), down.flip(2)], 2)[..., : _GRID_BINS // 2]
    logits, objectness = scores.logits[nearest], photo.features.objectness[nearest].logit(1e-6)
    scalars = [
        is_window,
        overlap,
        logits,
        logits * overlap,
        (logits - scores.rivals[nearest]).clamp(-4, 4),
        (logits - scores.logits.max()).clamp(min=-8),
        scores.starting[nearest],
        scores.named[nearest],
        objectness,
        (overlaps * chances).amax(1),
        (apart * (shared / areas > 0.8)).amax(1),  # a likely object around it
        (apart * (shared / theirs > 0.8)).amax(1),  # and one within it
        outputs[:, 0],
        outputs[:, 0] - outputs[:, 0].max(),
        (strength + 0.05).log(),
        likeness,
        likeness - parts["agreement"],
        shaped,
        *inner[:, :_SCORE_MAPS].T,
        *(inner[:, :_SCORE_MAPS] - profiles[..., 0].mean(2)).T,
        inner[:, 1] - inner[:, 1].max(),
        inner[:, 2] - inner[:, 2].max(),
        inner[:, 1] - inner[:, _SCORE_MAPS],
        deviation[:, 0],
        *deviation.abs().T,
        *(deviation.abs() / spread).log1p().T,
        (shapes[:, None] - parts["anchors"]).norm(dim=2).amin(1),
        shapes[:, 0] + math.log(planes.shape[-1]),
    ]
    outwards = torch.tensor([-1.0, -1, 1, 1])
    sides = [
        outputs[:, 1:].clamp(-0.5, 0.5) * outwards,
        ((voted - boxes) / _sides(boxes).repeat(1, 2)).clamp(-0.5, 0.5) * outwards,
        parts["margins"].clamp(-0.5, 0.5) * outwards * (1 - is_window[:, None]),
        ((boxes - 0.5) * outwards > 0.495).float(),
        *(profiles[:, ::3, :, :2] - inner[:, :_SCORE_MAPS:3, None, None])
        .movedim(3, 1)
        .flatten(1, 2)
        .unbind(1),
    ]
    facts = parts["facts"] * torch.ones_like(is_window)[:, None]
    inputs = torch.cat([*sides, torch.stack(scalars, 1), facts], 1)
    priors = _WINDOW_PRIOR + overlap * (_PRIOR_WEIGHT * (logits + shaped).clamp(-8, 6) - _WINDOW_PRIOR)
    # Where OWL-ViT misses the examples, the pattern is the best evidence.
    matching = likeness.lerp((likeness / parts["agreement"].clamp(min=0.15)).clamp(max=1.3), unproposed)
    return Candidates(boxes * scale, inputs, priors + _PATTERN_WEIGHT * is_window * matching)


def _places(rows: Tensor) -> Tensor:
    return torch.arange(rows.shape[0])


def _sides(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3)


def _windows(planes: Tensor, head: DenseHead, size: tuple[int, int], settings: DenseSettings) -> Tensor:
    """(N, 4) in [0, 1], best first: each anchor's peaks of the pattern, the filter and the token classifier."""
    bins, (_, height, width) = settings.bins, planes.shape
    weights = (head.parts["pattern"] + settings.filter_weight * head.parts["window_weights"][:, 0]).view(
        -1, bins * bins
    )
    inner = torch.nn.functional.pad(torch.ones(bins - 2, bins - 2), (1, 1, 1, 1)).flatten() / (bins - 2) ** 2
    weights = torch.cat([weights, torch.zeros(1, bins * bins), settings.token_weight * inner[None]])
    # One map for each bin, so that a window's score is two matrix products.
    maps = (weights.T @ planes[: len(weights)].flatten(1)).view(bins, bins, height, width)
    maps, found = maps.permute(0, 2, 1, 3).reshape(bins * height, bins * width), []
    for anchor in head.anchors:
        across, down = (
            side * math.sqrt(math.prod(size)) / own for side, own in zip(anchor, size, strict=True)
        )
        (xs, columns), (ys, rows) = (
            _bin_weights(across, width, settings),
            _bin_weights(down, height, settings),
        )
        scores = rows @ maps @ columns.T
        peaks = scores.where(scores == max_pool2d(scores[None], 3, 1, 1)[0], -9.0).flatten()
        best, places = peaks.topk(min(settings.most_windows // 2, len(peaks) // 4 + 1))
        centres, reach = (
            torch.stack([xs[places % len(xs)], ys[places // len(xs)]], 1),
            torch.tensor([across, down]) / 2,
        )
        unusual = sum(math.log(own / usual) ** 2 for own, usual in zip(anchor, head.anchors[0], strict=True))
        found.append(torch.column_stack([centres - reach, centres + reach, best - 0.2 * min(unusual, 1)]))
    joined = torch.cat(found)
    joined = joined[joined[:, 4].topk(min(settings.most_windows, len(joined))).indices]
    return joined[joined[:, 4] > -1, :4]


def _bin_weights(side: float, cells: int, settings: DenseSettings) -> tuple[Tensor, Tensor]:
    """Along one axis: the windows' centres (N,), and each cell's weight (N, bins * cells) in each bin."""
    centres = torch.linspace(0, 1, min(2 * cells, int(_STEPS_ACROSS / side)) + 2)
    edges = (
        centres[:, None] + side * settings.context * torch.linspace(-0.5, 0.5, settings.bins + 1)
    ) * cells
    covered = (edges[..., None] - torch.arange(cells)).clamp(0, 1).diff(dim=1)
    return centres, covered.flatten(1) * (settings.bins / (side * settings.context * cells))
