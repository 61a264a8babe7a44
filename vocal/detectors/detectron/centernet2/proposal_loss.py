"""Targets and losses of the first stage."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import box_area

from vocal.detectors.detectron.centernet2.proposals import Grid

# The half-diagonals, in pixels, that each level answers for.
_SIZE_RANGES = ((0, 80), (64, 160), (128, 320), (256, 640), (512, 1e7))
_MIN_PROBABILITY = 1e-4
_CONFIDENT = 0.85  # a confident false positive is more likely an object that nobody labelled


@dataclass(frozen=True)
class HeatTargets:
    """Stacked, each has a batch dimension in front."""

    heat: Tensor  # (L,)
    positives: Tensor  # (L,), how many boxes have this cell as their centre
    regressed: Tensor  # (L,), True at cells with a box to predict
    distances: Tensor  # (L, 4) in strides, meaningful at those cells
    counted: Tensor  # (L,), False on ignored objects

    @classmethod
    def stack(cls, photos: list["HeatTargets"]) -> "HeatTargets":
        return cls(*map(torch.stack, zip(*(vars(photo).values() for photo in photos), strict=True)))

    @property
    def counts(self) -> Tensor:
        """(2,): the positives and the regression cells, which the losses are divided by."""
        return torch.stack([self.positives.sum(), self.regressed.sum()]).float()


def heat_targets(boxes: Tensor, ignored: Tensor, grid: Grid) -> HeatTargets:
    """For one photo's boxes (G, 4) and ignored objects (I, 4)."""
    points, strides = grid.points[:, None], grid.strides[:, None, None]

    def to_sides(boxes: Tensor) -> Tensor:
        return torch.cat([points - boxes[:, :2], boxes[:, 2:] - points], 2)  # (L, G, 4)

    counted = ~(to_sides(ignored) > 0).all(2).any(1)
    if not len(boxes):
        zeros = grid.points.new_zeros(len(points))
        return HeatTargets(zeros, zeros.long(), zeros.bool(), zeros[:, None].expand(-1, 4), counted)
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).norm(dim=1) / 2
    smallest, largest = boxes.new_tensor(_SIZE_RANGES)[grid.levels].split(1, dim=1)
    owned = (sizes >= smallest) & (sizes <= largest)
    cells_away = ((points / strides).floor() - (centres / strides).floor()).abs().amax(2)
    spread = (2 * box_area(boxes) / 81).clamp(min=16)
    remoteness = (points - centres).square().sum(2).masked_fill(cells_away == 0, 0) / spread
    heat = (-remoteness.amin(1)).exp()
    sides = to_sides(boxes)
    eligible = owned & (cells_away <= 1) & (sides > 0).all(2)
    nearest = remoteness.masked_fill(~eligible, torch.inf).argmin(1)
    return HeatTargets(
        heat.masked_fill(heat < 1e-4, 0),
        (owned & (cells_away == 0)).sum(1),
        eligible.any(1),
        sides.take_along_dim(nearest[:, None, None], 1)[:, 0] / grid.strides[:, None],
        counted,
    )


def heat_losses(logits: Tensor, distances: Tensor, targets: HeatTargets, counts: Tensor) -> dict[str, Tensor]:
    """Logits (B, L) and distances (B, L, 4). `counts` is `targets.counts`, averaged over a step."""
    positives, regressed = counts.clamp(min=1)
    found = logits.sigmoid().clamp(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    missed = -targets.positives * (1 - found).square() * found.log()
    false = -((1 - targets.heat) ** 4) * found.square() * (1 - found).log()
    false = false * (targets.counted & (found < _CONFIDENT))
    fit = _generalised_iou(distances[targets.regressed], targets.distances[targets.regressed])
    return {
        "centernet_agn_pos": 0.5 * 0.25 * missed.sum() / positives,
        "centernet_agn_neg": 0.5 * 0.75 * false.sum() / positives,
        "centernet_loc": (1 - fit).sum() / regressed,
    }


def _generalised_iou(found: Tensor, wanted: Tensor) -> Tensor:
    """Of boxes (M, 4) given as distances from a shared point, with 1 added to both areas of the IoU."""

    def area(sides: Tensor) -> Tensor:
        return (sides[:, 0] + sides[:, 2]) * (sides[:, 1] + sides[:, 3])

    shared, enclosing = area(found.minimum(wanted)), area(found.maximum(wanted))
    union = area(found) + area(wanted) - shared
    return (shared + 1) / (union + 1) - (enclosing - union) / enclosing
