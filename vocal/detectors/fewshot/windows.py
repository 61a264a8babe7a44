"""Sliding windows over a photo's maps, with a class's dense head. Boxes are in [0, 1] of the photo."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, normalize, pad
from torchvision.ops import nms

from vocal.detectors.fewshot.dense_fit import sides_of
from vocal.detectors.fewshot.pooling import integral_of, pooled
from vocal.detectors.fewshot.settings import DenseSettings
from vocal.support.cache import digest

_STEPS_ACROSS, _LEAST_COSINE, _MANY_LIKELY, _PROPOSED_SLACK, _EXEMPLAR_WEIGHT = 4, 0.2, 0.2, 0.15, 0.4
_SEARCHED_WITH = (
    "token_weights",
    "token_mean",
    "exemplars",
    "fine_basis",
    "pattern",
    "window_weights",
    "window_bias",
    "agreement",
    "anchors",
    "searched",
    "proposed",
)


@dataclass(frozen=True)
class DenseHead:
    """One class's rows of `Classifier.extras`, with what is settled by them before any photo."""

    parts: dict[str, Tensor]
    anchors: list[tuple[float, float]]  # as `sides_of` gives them
    small: bool  # whether it is searched in the tiles, if there are any
    key: str  # equal for heads that give the same `WindowSearch`

    @classmethod
    def of(cls, extras: dict[str, Tensor], class_id: int, settings: DenseSettings) -> "DenseHead":
        parts = {name: rows[class_id] for name, rows in extras.items()}
        anchors = list(dict.fromkeys(map(tuple, sides_of(parts["anchors"]).tolist())))
        small = math.sqrt(math.prod(anchors[0])) <= settings.largest_in_tiles
        key = digest(settings, *(parts[name].numpy().tobytes() for name in _SEARCHED_WITH))
        return cls(parts, anchors if parts["searched"] else [], small, key)


class WindowSearch:
    """For one class in one photo of this `size`. `planes` (K, H, W) are from `PhotoMaps`."""

    def __init__(
        self, planes: Tensor, head: DenseHead, size: tuple[int, int], settings: DenseSettings
    ) -> None:
        self._head, self._settings, self.cells = head, settings, planes.shape[-1]
        self._fine, self.maps = map(integral_of, planes.tensor_split([settings.channels]))
        self.unproposed = unproposed(head.parts["proposed"], settings)
        self.windows = self._best(_peaks(planes, head, size, settings)) if head.anchors else torch.empty(0, 4)

    def read(self, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each box's cosine to the pattern (N,), its contrast (N,), and the filter's outputs (N, 5)."""
        parts, bins = (
            self._head.parts,
            pooled(self._fine, boxes, self._settings.bins, self._settings.context).flatten(1),
        )
        cosines, strength = (
            normalize(bins) @ normalize(parts["pattern"], dim=0),
            bins.norm(dim=1) * parts["pattern"].norm(),
        )
        return cosines, strength, bins @ parts["window_weights"] + parts["window_bias"]

    def _best(self, peaks: Tensor) -> Tensor:
        """(N, 4). Most photos have few objects, so the later peaks are read only if the first are likely."""
        settings = self._settings
        first = _places(peaks) < settings.first_windows
        windows, cosines = self._refined(peaks[first])
        # In a crowd, each object has others around it, and all match less than the examples do.
        usual = pad(cosines, (0, 1)).max().minimum(self._head.parts["agreement"])
        likely = (settings.likely_window * usual).clamp(min=_LEAST_COSINE)
        later = self._refined(peaks[~first & ((cosines > likely).float().mean() > _MANY_LIKELY)])
        windows, cosines = torch.cat([windows, later[0]]), torch.cat([cosines, later[1]])
        alike = pooled(self.maps, windows, 1, 0.7)[:, 2, 0, 0]
        best = nms(windows, cosines + _EXEMPLAR_WEIGHT * alike, settings.window_iou)
        count = settings.windows + self.unproposed * settings.first_windows
        return windows[best[(_places(best) < count) | (cosines[best] > likely)]]

    def _refined(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        offsets = self.read(windows)[2][:, 1:].clamp(-0.4, 0.4)
        windows = (windows + offsets * box_sides(windows).repeat(1, 2)).clamp(0, 1)
        return windows, self.read(windows)[0]


def ramp(value: Tensor, start: float, end: float) -> Tensor:
    """From 0 at `start` to 1 at `end`."""
    return ((value - start) / (end - start)).clamp(0, 1)


def unproposed(proposed: Tensor, settings: DenseSettings) -> Tensor:
    """From 0 to 1, as OWL-ViT's proposals miss the examples, with which they have this mean IoU."""
    return ramp(proposed, settings.proposed_iou, settings.proposed_iou - _PROPOSED_SLACK)


def _places(rows: Tensor) -> Tensor:
    return torch.arange(rows.shape[0])


def box_sides(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3)


def _peaks(planes: Tensor, head: DenseHead, size: tuple[int, int], settings: DenseSettings) -> Tensor:
    """(N, 4) in [0, 1], best first: each anchor's peaks of the pattern, the filter and the token map."""
    bins, (_, height, width) = settings.bins, planes.shape
    weights = (head.parts["pattern"] + settings.filter_weight * head.parts["window_weights"][:, 0]).view(
        -1, bins * bins
    )
    inner = pad(torch.ones(bins - 2, bins - 2), (1, 1, 1, 1)).flatten() / (bins - 2) ** 2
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
