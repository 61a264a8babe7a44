"""A class's candidate boxes in a photo, each with the features that the rescorer reads.

Candidates are the proposals that the class's head ranks best, and windows from its dense head. No feature
says which class or field it is, so one rescorer serves all.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize
from torchvision.ops import box_area

from vocal.detectors.fewshot.pooling import integral_of, planes_of, pooled, stitched
from vocal.detectors.fewshot.region_encoder import RegionFeatures
from vocal.detectors.fewshot.scoring import shape_logits, shapes_of
from vocal.detectors.fewshot.settings import DenseSettings, ScoreSettings
from vocal.detectors.fewshot.windows import DenseHead, WindowSearch, box_sides, ramp
from vocal.detectors.selection import intersections
from vocal.detectors.tiles import Window
from vocal.encoders.fine import FINE_GRID

SIDE_FEATURES = 8
_GRID_BINS, _GRID_CONTEXT = 6, 1.5
_PRIOR_WEIGHT, _WINDOW_PRIOR, _PATTERN_WEIGHT = 0.7, -3.0, 6.0
_SAME_IOU, _NAME_SLACK, _UNPROPOSED_NAME = 0.5, 0.5, -2.5
_MOST_SEARCHES = 48  # kept for one photo; in tiles, each takes up to 9 MB


@dataclass(frozen=True)
class Candidates:
    boxes: Tensor  # (N, 4), in the photo's pixels
    inputs: Tensor  # (N, F): `SIDE_FEATURES` times left, top, right and bottom; scalars; the class's facts
    priors: Tensor  # (N,), the logits that the rescorer corrects
    is_window: Tensor  # (N,)
    outranked: Tensor  # (N,): by how much another class's head beats this one's on the box
    named: Tensor  # (N,): OWL-ViT's logit for the name, beside that on the examples; 0 if it misses those
    unusual: Tensor  # (N,): what the prior on shapes takes from its logit
    proposed: Tensor  # the mean IoU of the class's examples with OWL-ViT's nearest proposals
    margins: Tensor  # (4,): from those proposals to the examples, outwards


@dataclass(frozen=True)
class ProposalScores:
    """One class's, for the N proposals of a photo and for its tokens."""

    logits: Tensor  # (N,), from its head, without the prior on shapes
    starting: Tensor  # (N,), before that head
    named: Tensor  # (N,), OWL-ViT's for the name
    rivals: Tensor  # (N,), the best logit of any other class
    rival_tokens: Tensor  # (V, G * G), the best score of any other class's token classifier


class PhotoMaps:
    """A photo's maps as the dense heads read them. They depend on no word, so many banks can share them."""

    def __init__(self, features: RegionFeatures, windows: list[Window]) -> None:
        self.features, self._windows, self.size = features, windows, windows[0][2:]
        self._searches: dict[str, tuple[WindowSearch, Tensor]] = {}

    def search(self, head: DenseHead, settings: DenseSettings) -> tuple[WindowSearch, Tensor]:
        """Also the token classifier's scores (V, G * G)."""
        if (found := self._searches.get(head.key)) is None:
            if len(self._searches) >= _MOST_SEARCHES:
                self._searches.clear()
            planes, foreground = self._planes(head)
            found = self._searches[head.key] = WindowSearch(planes, head, self.size, settings), foreground
        return found

    def rival_map(self, head: DenseHead, scores: Tensor) -> Tensor:
        """Token scores (V, G * G) -> their integral, on the map in which this head searches."""
        views = self._views(head)
        return integral_of(stitched(_on_fine_grid(scores[views, :, None]), self._windows[views], self.size))

    @cached_property
    def _converted(self) -> tuple[Tensor, Tensor]:
        fine = self.features.fine.float()
        return self.features.maps.float(), fine - fine.mean(1, keepdim=True)

    def _views(self, head: DenseHead) -> slice:
        return slice(1, None) if head.small and len(self._windows) > 1 else slice(1)

    def _planes(self, head: DenseHead) -> tuple[Tensor, Tensor]:
        """(K, H, W): the window filter's channels, then the score maps. Also as in `search`."""
        (tokens, fine), views, parts = self._converted, self._views(head), head.parts
        foreground = tokens @ parts["token_weights"] - parts["token_weights"] @ parts["token_mean"]
        own, width = foreground[views], tokens.shape[2] // 2
        directions = normalize(tokens[views, :, :width] - parts["token_mean"][:width], dim=-1)
        # Objects of one photo are more alike than those of two, so the likeliest ones find the others.
        prototype = normalize((8 * own.flatten()).softmax(0) @ directions.flatten(0, 1), dim=0)
        maps = torch.stack([own, (directions @ parts["exemplars"].T).amax(-1), directions @ prototype], -1)
        planes = torch.cat([planes_of(fine[views] @ parts["fine_basis"]), _on_fine_grid(maps)], 1)
        return stitched(planes, self._windows[views], self.size), foreground


def _on_fine_grid(tokens: Tensor) -> Tensor:
    return interpolate(planes_of(tokens), FINE_GRID, mode="bilinear")


def candidates_of(
    photo: PhotoMaps,
    head: DenseHead,
    scores: ProposalScores,
    settings: DenseSettings,
    shaping: ScoreSettings,
) -> Candidates:
    (search, _), size, parts = photo.search(head, settings), photo.size, head.parts
    scale, side = torch.tensor(size * 2), math.sqrt(math.prod(size))
    proposals, chances = photo.features.boxes / scale, scores.logits.sigmoid()
    ranks = scores.logits.argsort(descending=True).argsort()
    boxes = proposals[(ranks < settings.proposals) | (scores.logits > settings.likely_logit)]
    is_window = torch.cat([torch.zeros_like(boxes[:, 0]), torch.ones_like(search.windows[:, 0])])
    boxes = torch.cat([boxes, search.windows])

    likeness, strength, outputs = search.read(boxes)
    grids, areas = (
        pooled(search.maps, boxes, _GRID_BINS, _GRID_CONTEXT),
        box_area(boxes).clamp(min=1e-9)[:, None],
    )
    shared, theirs = intersections(boxes, proposals), box_area(proposals).clamp(min=1e-9)
    overlaps = shared / (areas + theirs - shared)
    overlap, nearest = overlaps.max(1)
    apart = (overlaps < 0.6) * chances
    votes = (overlaps > 0.5) * chances.square()
    voted = (votes @ proposals + 1e-4 * boxes) / (votes.sum(1, keepdim=True) + 1e-4)
    shapes, inner = shapes_of(boxes * scale, side), grids[..., 1:-1, 1:-1].mean((2, 3))
    deviation, spread = shapes - parts["anchors"][0], parts["shape_spread"] + 0.1
    shaped = shape_logits(shapes, parts["usual_shape"][None], parts["shape_precision"][None], shaping)[:, 0]
    # Along each side, from outside the box to its middle: (N, K, 4, B / 2).
    across, down = grids[:, :, 1:-1].mean(2), grids[..., 1:-1].mean(3)
    profiles = torch.stack([across, down, across.flip(2), down.flip(2)], 2)[..., : _GRID_BINS // 2]
    logits, objectness = scores.logits[nearest], photo.features.objectness[nearest].logit(1e-6)
    lead = (logits - scores.rivals[nearest]).clamp(-4, 4)
    scalars = [
        is_window,
        overlap,
        logits,
        logits * overlap,
        lead,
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
        *inner.T,
        *(inner - profiles[..., 0].mean(2)).T,
        inner[:, 1] - inner[:, 1].max(),
        inner[:, 2] - inner[:, 2].max(),
        inner[:, 1] - pooled(photo.rival_map(head, scores.rival_tokens), boxes, 1, 1.0).flatten(),
        deviation[:, 0],
        *deviation.abs().T,
        *(deviation.abs() / spread).log1p().T,
        (shapes[:, None] - parts["anchors"]).norm(dim=2).amin(1),
        shapes[:, 0] + math.log(search.cells),
    ]
    outwards = torch.tensor([-1.0, -1, 1, 1])
    margins = parts["margins"].clamp(-0.5, 0.5) * outwards
    sides = [
        outputs[:, 1:].clamp(-0.5, 0.5) * outwards,
        ((voted - boxes) / box_sides(boxes).repeat(1, 2)).clamp(-0.5, 0.5) * outwards,
        margins * (1 - is_window[:, None]),
        ((boxes - 0.5) * outwards > 0.495).float(),
        *(profiles[:, ::3, :, :2] - inner[:, ::3, None, None]).movedim(3, 1).flatten(1, 2).unbind(1),
    ]
    facts = parts["facts"] * torch.ones_like(is_window)[:, None]
    inputs = torch.cat([*sides, torch.stack(scalars, 1), facts], 1)
    priors = _WINDOW_PRIOR + overlap * (_PRIOR_WEIGHT * (logits + shaped).clamp(-8, 6) - _WINDOW_PRIOR)
    # Where OWL-ViT misses the examples, the pattern is the best evidence.
    matching = likeness.lerp(
        (likeness / parts["agreement"].clamp(min=0.15)).clamp(max=1.3), search.unproposed
    )
    named = (scores.named[nearest] - parts["named"] + _NAME_SLACK).clamp(_UNPROPOSED_NAME, -_UNPROPOSED_NAME)
    return Candidates(
        boxes * scale,
        inputs,
        priors + _PATTERN_WEIGHT * is_window * matching,
        is_window,
        overlap * (-lead).clamp(min=0),
        ramp(parts["named"], *settings.known_name) * named.where(overlap > _SAME_IOU, _UNPROPOSED_NAME),
        -overlap * shaped,
        parts["proposed"],
        margins,
    )
