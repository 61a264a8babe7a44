"""Sliding windows over a photo's maps, for a batch of classes. Boxes are in [0, 1] of the photo."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from vocal.detectors.fewshot.inference.by_class import class_max, class_sum, places, ranks
from vocal.detectors.fewshot.inference.weights import Anchors, DenseBatch, unproposed
from vocal.detectors.fewshot.pooling import bin_edges, pooled, weighted_rows
from vocal.detectors.fewshot.settings import DenseSettings
from vocal.detectors.selection import class_nms

_STEPS_ACROSS, _LEAST_COSINE, _MANY_LIKELY, _EXEMPLAR_WEIGHT = 4, 0.2, 0.2, 0.4
TEXTURE, TOKEN, EXEMPLAR, PROTOTYPE, RIVAL = range(5)  # the score maps


class WindowSearch:
    """The best `windows` (N, 4) of the batch's B classes, with their `classes` (N,) among those."""

    def __init__(
        self,
        fine: Tensor,
        maps: Tensor,
        corners: Tensor,
        batch: DenseBatch,
        size: Tensor,
        settings: DenseSettings,
    ) -> None:
        """`fine` and `maps` are integrals (B, H + 1, W + 1, ...). `size` (2,) is the photo's.

        `corners` (B, corners, H + 1, W) has a map for each corner of the bins, so that a window's score is a
        sum of samples. It is summed down only: in a whole integral, rounding would move small peaks.
        """
        self._batch, self.maps, self._fine, self._settings = batch, maps, fine, settings
        self.windows, self.classes = size.new_zeros(0, 4), size.new_zeros(0, dtype=torch.long)
        if batch.anchors:
            self.windows, self.classes = self._best(*self._peaks(corners, size))

    def read(self, boxes: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each box's cosine to the pattern (N,), its contrast (N,), and the filter's outputs (N, 5)."""
        heads, settings = self._batch.heads, self._settings
        bins = pooled(self._fine, boxes, settings.bins, settings.context, classes).flatten(1)
        outputs = (bins @ self._batch.filters).unflatten(1, (-1, 6))[places(classes), classes]
        lengths = bins.norm(dim=1)
        return (
            outputs[:, 0] / lengths.clamp(min=1e-12),
            lengths * heads.pattern.norm(dim=1)[classes],
            outputs[:, 1:] + heads.window_bias[classes],
        )

    def _peaks(self, maps: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The windows (N, 4) that score above their neighbours, their classes, and their ranks in those."""
        found = [_anchor_peaks(maps, anchors, size, self._settings) for anchors in self._batch.anchors]
        windows, scores, classes = map(torch.cat, zip(*found, strict=True))
        return windows, classes, ranks(scores, classes, len(maps))

    def _best(self, peaks: Tensor, classes: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
        """Most photos have few objects, so a class's later peaks are read only if its first are likely."""
        settings, heads, count = self._settings, self._batch.heads, len(self.maps)
        first = order < settings.first_windows
        windows, cosines, owners = self._refined(peaks, classes, first)
        # In a crowd, each object has others around it, and all match less than the examples do.
        usual = class_max(cosines, owners, count, 0).minimum(heads.agreement)
        likely = (settings.likely_window * usual).clamp(min=_LEAST_COSINE)
        above, total = (
            class_sum(x, owners, count)
            for x in ((cosines > likely[owners]).float(), torch.ones_like(cosines))
        )
        later = ~first & (order < settings.most_windows) & (above / total > _MANY_LIKELY)[classes]
        both = zip((windows, cosines, owners), self._refined(peaks, classes, later), strict=True)
        windows, cosines, owners = map(torch.cat, both)
        scores = cosines + _EXEMPLAR_WEIGHT * pooled(self.maps, windows, 1, 0.7, owners)[:, 0, 0, EXEMPLAR]
        best = class_nms(windows, scores, owners, settings.window_iou)
        most, own = (
            settings.windows + unproposed(heads.proposed, settings) * settings.first_windows,
            owners[best],
        )
        best = best[(ranks(scores[best], own, count) < most[own]) | (cosines[best] > likely[own])]
        return windows[best], owners[best]

    def _refined(self, peaks: Tensor, classes: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The `chosen` (N,) peaks as the filter moves them, their cosines, and their classes."""
        rows = chosen.nonzero()[:, 0]
        windows, classes = peaks[rows], classes[rows]
        offsets = self.read(windows, classes)[2][:, 1:].clamp(-0.4, 0.4)
        windows = (windows + offsets * box_sides(windows).repeat(1, 2)).clamp(0, 1)
        return windows, self.read(windows, classes)[0], classes


def box_sides(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3)


def _anchor_peaks(
    maps: Tensor, anchors: Anchors, size: Tensor, settings: DenseSettings
) -> tuple[Tensor, Tensor, Tensor]:
    """Windows (N, 4), scores and classes, from each class's `maps` (B, corners, H + 1, W)."""
    cells = maps.shape[3], maps.shape[2] - 1
    sides = anchors.sides.double() * size.double().prod().sqrt() / size.double()
    steps = (_STEPS_ACROSS / sides).long().minimum(2 * anchors.owners.new_tensor(cells)) + 2  # (A, 2)
    padded = [2 * own + 2 for own in cells] if torch.compiler.is_exporting() else steps.amax(0).tolist()
    xs, ys = (torch.arange(padded[axis], device=maps.device) / (steps[:, axis, None] - 1) for axis in (0, 1))
    scores = _grid_scores(maps, anchors.owners, xs, ys, sides.float() * settings.context, settings.bins)
    scores = scores.masked_fill_((xs > 1)[:, :, None], -torch.inf).masked_fill_((ys > 1)[:, None], -torch.inf)
    around = pad(scores, (1, 1, 1, 1), value=-torch.inf)
    around = around[:, :-2].maximum(around[:, 1:-1]).maximum(around[:, 2:])
    around = around[..., :-2].maximum(around[..., 2:]).maximum(around[..., 1:-1])
    floors = (anchors.penalties - 1)[:, None, None]
    anchor, x, y = (scores >= around.maximum(floors)).nonzero().unbind(1)
    scores, most = scores[anchor, x, y], (steps.prod(1) // 4 + 1).clamp(max=settings.most_windows // 2)
    kept = (ranks(scores, anchor, len(most)) < most[anchor]).nonzero()[:, 0]
    anchor, x, y = anchor[kept], x[kept], y[kept]
    centres, reach = torch.stack([xs[anchor, x], ys[anchor, y]], 1), sides.float()[anchor] / 2
    windows = torch.cat([centres - reach, centres + reach], 1)
    return windows, scores[kept] - anchors.penalties[anchor], anchors.owners[anchor]


def _grid_scores(maps: Tensor, owners: Tensor, xs: Tensor, ys: Tensor, sides: Tensor, bins: int) -> Tensor:
    """(A, X, Y), for A anchors with these `sides` (A, 2), at the centres `xs` (A, X) and `ys` (A, Y)."""
    (height, width), corner = maps.shape[2:], torch.arange(bins + 1, device=maps.device)

    def taps(centres: Tensor, side: Tensor, length: int, starts: Tensor) -> tuple[Tensor, Tensor]:
        before, past = bin_edges(centres, side[:, None], bins, length - 1)
        rows = before + starts[:, None] * length
        return torch.cat([rows, rows + 1], 2), torch.cat([1 - past, past], 2) * (bins / side)[:, None, None]

    # Down first, which leaves one line for each column of corners, and then across.
    rows, shares = taps(ys, sides[:, 1], height, (owners[:, None] * (bins + 1) + corner) * (bins + 1))
    rows = rows[:, :, None] + corner[:, None] * height
    lines = weighted_rows(maps.flatten(0, 2), rows, shares[:, :, None].expand_as(rows))
    # In float32, these sums would round away the differences between neighbouring small windows.
    lines = pad(lines.double().cumsum(3), (1, 0)).flatten(2)
    rows, shares = taps(xs, sides[:, 0], width + 1, places(owners)[:, None] * (bins + 1) + corner)
    return weighted_rows(lines.mT.contiguous().flatten(0, 1), rows, shares.double()).float()
