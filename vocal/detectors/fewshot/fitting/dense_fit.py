"""Fitting each class's dense head, in closed form. It needs no proposal on the examples.

A token classifier on DINOv2's map says where the class is. A window filter on the fine map says how well a
box frames an object, and how to move it.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from torchvision.ops import nms

from vocal.detectors.fewshot.fitting.regression import held_out_ridge, matched, ridge
from vocal.detectors.fewshot.scoring import shapes_of, sides_of
from vocal.detectors.fewshot.settings import DenseSettings

_MOST_ROWS = 96  # of a class's own examples, of the others' and of its negatives
_TOKEN_PENALTY, _SHRINKAGE = 0.1, 2.0
_LONE_SCORE, _LONE_COSINE = 0.4, 0.55  # of a further object, where a lone example cannot tell
_WINDOW_PENALTY, _REGRESSED_IOU, _BESIDE_IOU, _LONE_AGREEMENT = 0.2, 0.35, 0.3, 0.3
_ANCHOR_STEP, _ANCHOR_IOU = 1.5, 0.65


@dataclass(frozen=True)
class BoxedExample:
    photo: str
    box: Tensor  # (4,)
    side: float  # the root of its photo's area
    features: dict[str, Tensor]  # from `example_features`


class TokenSpace:
    """DINOv2's tokens, whitened against those of the support photos."""

    def __init__(self, background: Tensor) -> None:
        self.mean, covariance = background.mean(0), background.T.cov(correction=0)
        shrunk = covariance + (_SHRINKAGE * covariance.diag().mean() + 1e-6) * torch.eye(len(covariance))
        self._root = torch.linalg.cholesky(shrunk)

    def whitened(self, tokens: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._root, (tokens - self.mean).T, upper=False).T

    def raw_weights(self, weights: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._root.T, weights[:, None], upper=True)[:, 0]


def token_classifier(
    examples: list[BoxedExample], negatives: Tensor, space: TokenSpace, settings: DenseSettings
) -> tuple[dict[str, Tensor], list[float]]:
    """Ridge regression against `negatives` (L, 2 W), scaled so that a held-out example scores 1.

    Also the held-out examples' score before that scaling, and their cosine to the nearest exemplar.
    """
    examples = _spread(examples, _MOST_ROWS)
    tokens = torch.stack([one.features["tokens"] for one in examples]).float()
    own, others = space.whitened(tokens), space.whitened(negatives.float())
    hardest = (others @ own.T).amax(1).topk(min(len(others), _MOST_ROWS)).indices
    rows, targets = torch.cat([own, others[hardest]]), pad(torch.ones(len(own)), (0, len(hardest)))
    kernel = rows @ rows.T
    penalty = _TOKEN_PENALTY * kernel.diag()[: len(own)].mean() + 1e-6
    each, alone = torch.arange(len(own))[:, None], len(own) == 1
    duals, outputs = held_out_ridge(kernel + penalty * torch.eye(len(rows)), targets[:, None], each)
    held_out = _LONE_SCORE if alone else float(outputs.mean())
    weights = space.raw_weights(duals[:, 0] @ rows) / (
        (len(own) * max(held_out, 0) + _LONE_SCORE) / (len(own) + 1)
    )

    centred = normalize((tokens - space.mean)[:, : tokens.shape[1] // 2])
    exemplars = centred[: settings.exemplars]
    cosines = (centred @ exemplars.T).masked_fill(torch.eye(len(centred), len(exemplars)).bool(), -1)
    parts = {
        "token_mean": space.mean,
        "token_weights": weights,
        "exemplars": exemplars[torch.arange(settings.exemplars) % len(exemplars)],
    }
    return parts, [held_out, _LONE_COSINE if alone else float(cosines.amax(1).mean())]


def window_filter(examples: list[BoxedExample], settings: DenseSettings) -> dict[str, Tensor]:
    """Ridge regression from a window's bins to its overlap and its offsets, and the examples' mean `pattern`.

    `agreement` is a held-out example's cosine to that pattern.
    """
    boxes: defaultdict[str, list[Tensor]] = defaultdict(list)
    for one in examples:
        boxes[one.photo].append(one.box)
    kept = [one for one in examples if "bins" in one.features]
    matches = [matched(one.features["windows"], torch.stack(boxes[one.photo])) for one in kept]
    overlaps, offsets = torch.cat([own.amax(1) for own, _ in matches]), torch.cat([own for _, own in matches])
    bins = torch.stack([one.features["bins"] * one.features["steps"] for one in kept])
    cells = bins.movedim(2, -1).flatten(0, -2)
    covariance = cells.T @ cells / len(cells)
    variances, axes = torch.linalg.eigh(covariance + 1e-6 * torch.eye(len(covariance)))
    basis = (axes / variances.clamp(min=1e-6) ** 0.3)[:, -settings.channels :]
    basis /= (basis.T @ covariance @ basis).trace().sqrt().clamp(min=1e-3)
    described = torch.einsum("enkij,kc->encij", bins, basis)
    rows, near = pad(described.flatten(0, 1).flatten(1), (0, 1), value=5.0), overlaps > _REGRESSED_IOU
    quality = _ridge(rows, ((overlaps[:, None] - 0.2) / 0.6).clamp(0, 1))
    weights = torch.cat([quality, _ridge(rows[near], offsets[near])], 1)

    own = described[:, 0]  # the examples' own boxes
    inside = own[..., 1:-1, 1:-1].mean((0, 2, 3))
    spread = basis.T @ covariance @ basis
    texture = torch.linalg.solve(spread + 0.01 * torch.eye(len(spread)), inside)
    # Less the windows beside an example, so that it peaks on an object's centre and not on its texture.
    windows, beside = (
        normalize(described.flatten(2), dim=2),
        (overlaps < _BESIDE_IOU).view(len(kept), 1, -1).float(),
    )
    patterns = windows[:, 0] - (beside @ windows)[:, 0] / beside.sum(2).clamp(min=1)
    alike = (windows[:, 0] * normalize(patterns.sum(0) - patterns)).sum(1).mean()
    return {
        "fine_basis": torch.column_stack([basis, basis @ texture / (texture @ inside).clamp(min=1e-3)]),
        "window_weights": weights[:-1],
        "window_bias": 5.0 * weights[-1],
        "pattern": normalize(patterns.mean(0), dim=0) / own.flatten(1).norm(dim=1).mean().clamp(min=1e-3),
        "agreement": alike if len(kept) > 1 else torch.tensor(_LONE_AGREEMENT),
    }


def anchors_of(examples: list[BoxedExample], settings: DenseSettings) -> tuple[Tensor, Tensor]:
    """Window shapes (A, 2) as `shapes_of` gives them, padded with the median; and their spread (2,)."""
    shapes = torch.cat([shapes_of(one.box[None], one.side) for one in _spread(examples, _MOST_ROWS)])
    usual, step = shapes.quantile(0.5, dim=0), torch.tensor([math.log(_ANCHOR_STEP), 0])
    common = shapes[torch.cdist(shapes, shapes).lt(0.2).sum(1).argsort(descending=True, stable=True)]
    listed = torch.cat([torch.stack([usual, usual + step, usual - step]), common])
    sides = sides_of(listed)
    distinct = nms(torch.cat([-sides, sides], 1), -torch.arange(len(listed)).float(), _ANCHOR_IOU)
    chosen = pad(distinct[: settings.anchors], (0, settings.anchors))[: settings.anchors]
    return listed[chosen], (shapes - usual).abs().mean(0)


def _ridge(rows: Tensor, targets: Tensor) -> Tensor:
    """(N, F) and (N, T) -> (F, T). More examples need less of the penalty."""
    return ridge(rows, targets, _WINDOW_PENALTY * math.sqrt(400 * len(rows)))


def _spread(examples: list[BoxedExample], most: int) -> list[BoxedExample]:
    """At most `most`. Those with windows come first, since they are a fair draw."""
    drawn = [one for one in examples if "bins" in one.features]
    rest = [one for one in examples if "bins" not in one.features]
    return (drawn + rest[:: 1 + len(rest) // most])[:most]
