"""A photo's feature maps, as the dense heads read them."""

from collections.abc import Iterator
from functools import cache, cached_property

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from vocal.bank.heads import DenseHeads
from vocal.detectors.fewshot.inference.weights import BoxedClasses, DenseBatch
from vocal.detectors.fewshot.inference.windows import WindowSearch
from vocal.detectors.fewshot.pooling import grid_of, integral_of, stitched
from vocal.detectors.fewshot.region_encoder import RegionFeatures
from vocal.detectors.fewshot.settings import DenseSettings
from vocal.detectors.tiles import Window
from vocal.encoders.fine import FINE_GRID

_KEPT_BYTES = 200 * 10**6  # of searches


class PhotoMaps:
    """They depend on no word, so the banks that the pipeline compares share them and their windows."""

    def __init__(self, features: RegionFeatures, windows: list[Window], size: Tensor) -> None:
        """`size` (2,) is the photo's width and height, on the device that scores it."""
        self.size, self._features, self._windows = size, features, windows
        self.boxes, self.objectness = features.boxes.to(size.device), features.objectness.to(size.device)
        self._searches: dict[tuple[str, int], WindowSearch] = {}
        self._fine: dict[bool, tuple[Tensor, Tensor]] = {}

    def searches(self, boxed: BoxedClasses, settings: DenseSettings) -> Iterator[WindowSearch]:
        """One for each of its batches."""

        @cache
        def token_scores() -> Tensor:
            """(V, G * G, B, 2): each class's token classifier, and the best of the others'."""
            heads = boxed.dense
            own = self._tokens @ heads.token_weights.T - (heads.token_weights * heads.token_mean).sum(1)
            return torch.stack([own, best_of_others(own, 0)], 3)

        for place, batch in enumerate(boxed.batches):
            if (found := self._searches.get((boxed.key, place))) is None:
                integrals = self._integrals(batch, token_scores()[:, :, batch.rows])
                found = WindowSearch(*integrals, batch, self.size, settings)
                if (len(self._searches) + 1) * 4 * sum(map(Tensor.numel, integrals[:2])) > _KEPT_BYTES:
                    self._searches.clear()
                self._searches[boxed.key, place] = found
            yield found

    @cached_property
    def _tokens(self) -> Tensor:
        return self._features.maps.to(self.size.device).float()

    def _integrals(self, batch: DenseBatch, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The three that `WindowSearch` takes."""
        tiled = batch.small and len(self._windows) > 1
        views, basis = slice(1, None) if tiled else slice(1), batch.heads.fine_basis

        def joined(maps: Tensor) -> Tensor:
            return stitched(maps, self._windows[views], self._windows[0][2:])

        if tiled not in self._fine:
            fine = self._features.fine[views].to(self.size.device).float()
            fine = joined(grid_of(fine - fine.mean(1, keepdim=True)))
            self._fine[tiled] = integral_of(fine), _summed_down(fine)
        (fine, down), (own, rivals) = self._fine[tiled], scores[views].unbind(3)
        maps = torch.stack([own, *_likeness(self._tokens[views], own, batch.heads), rivals], 3).flatten(2)
        maps = interpolate(grid_of(maps).movedim(3, 1), FINE_GRID, mode="bilinear").movedim(1, 3)
        maps = joined(maps).unflatten(2, (-1, 4))
        corners = (batch.corners[..., :-1] @ basis[..., :-1].mT) @ down.flatten(0, 1).T
        corners.addcmul_(
            batch.corners[..., -1:], _summed_down(maps[..., 0]).flatten(0, 1).T.contiguous()[:, None]
        )
        maps = torch.cat(
            [(fine @ basis[..., -1].T)[..., None], integral_of(maps.flatten(2)).unflatten(2, (-1, 4))], 3
        )
        channels = fine.flatten(0, 1).expand(len(basis), -1, -1).bmm(basis[..., :-1])
        return (
            channels.unflatten(1, fine.shape[:2]),
            maps.movedim(2, 0).contiguous(),
            corners.unflatten(2, down.shape[:2]),
        )


def _summed_down(maps: Tensor) -> Tensor:
    """(H, W, K) -> (H + 1, W, K): half of `integral_of`."""
    return pad(maps.cumsum(0), (0, 0, 0, 0, 1, 0)) / (maps.shape[0] * maps.shape[1])


def best_of_others(scores: Tensor, least: float) -> Tensor:
    """(..., C) -> (..., C)"""
    best, top = pad(scores, (0, 1), value=least).max(-1, keepdim=True)
    is_best = torch.arange(scores.shape[-1], device=scores.device) == top
    return scores.where(~is_best, least).amax(-1, keepdim=True).clamp(min=least).where(is_best, best)


def _likeness(tokens: Tensor, scores: Tensor, heads: DenseHeads) -> tuple[Tensor, Tensor]:
    """Two of (V, G * G, B): each token's cosine to the nearest exemplar, and to the likeliest tokens.

    A class centres the tokens on its own mean. That is multiplied out, so that the classes share them.
    """
    width = heads.exemplars.shape[2]
    rows, means = tokens[..., :width].flatten(0, 1), heads.token_mean[:, :width]
    squares = rows.square().sum(1, keepdim=True) - 2 * rows @ means.T + means.square().sum(1)
    scales = squares.clamp(min=1e-12).rsqrt()
    products = (rows @ heads.exemplars.flatten(0, 1).T).unflatten(1, heads.exemplars.shape[:2])
    nearest = (products - (heads.exemplars * means[:, None]).sum(2)).amax(2)
    # Objects of one photo are more alike than those of two, so the likeliest ones find the others.
    shares = (8 * scores.flatten(0, 1)).softmax(0) * scales
    prototypes = normalize(shares.T @ rows - shares.sum(0)[:, None] * means)
    alike = rows @ prototypes.T - (prototypes * means).sum(1)
    return (nearest * scales).view_as(scores), (alike * scales).view_as(scores)
