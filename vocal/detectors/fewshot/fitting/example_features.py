"""What the support set keeps of a boxed example for the dense heads, in place of its photo's maps."""

import math

import torch
from torch import Tensor

from vocal.detectors.fewshot.pooling import grid_of, integral_of, pooled
from vocal.detectors.fewshot.region_encoder import RegionFeatures
from vocal.detectors.fewshot.settings import DenseSettings
from vocal.detectors.fewshot.views import to_photo, to_shares
from vocal.encoders.appearance import GRID
from vocal.encoders.dense import overlap_weights

_JITTERED, _RANDOM = 64, 32
_SHIFT, _RESIZE, _RESHAPE = 0.45, 0.35, 0.2  # the spreads of the largest jitters
_MARGIN = 0.15  # of each side of a box, which mostly holds background


def example_features(
    photo: RegionFeatures, box: Tensor, with_windows: bool, settings: DenseSettings
) -> dict[str, Tensor]:
    """`tokens` (2 W,): DINOv2's two layers within the box (4,).

    `with_windows` adds `windows` (N, 4), which are the box, jittered copies and boxes of about its size
    anywhere, and their `bins` (N, K, B, B) from the fine map, in eight bits of `steps` (K, 1, 1).
    """
    view = _view_of(photo, box, settings)
    shares = to_shares(box, photo.windows[view])[None]
    inner = overlap_weights(shares.lerp(shares.roll(2, 1), _MARGIN), GRID)[0]
    covered = inner.nonzero()[:, 0]
    result = {"tokens": (inner[covered] @ photo.maps[view, covered].float()).half()}
    if with_windows:
        random = torch.Generator().manual_seed(int(box.sum()))
        windows, fine = _windows_about(shares[0], random), photo.fine[view].float()
        bins = pooled(integral_of(grid_of(fine - fine.mean(0))), windows, settings.bins, settings.context)
        bins = bins.movedim(3, 1).contiguous()
        steps = bins.abs().amax((0, 2, 3)).clamp(min=1e-6) / 127
        result |= {
            "windows": to_photo(windows, photo.windows[view]),
            "bins": (bins / steps[:, None, None]).round().to(torch.int8),
            "steps": steps[:, None, None],
        }
    return result


def _view_of(photo: RegionFeatures, box: Tensor, settings: DenseSettings) -> int:
    """The tile with a small box nearest its middle, or else the whole photo."""
    windows = photo.windows
    if len(windows) == 1 or math.sqrt((box[2:] - box[:2]).prod()) > settings.largest_in_tiles * photo.side:
        return 0
    offsets = [float((to_shares(box, window) - 0.5).abs().max()) for window in windows[1:]]
    return 1 + offsets.index(min(offsets))


def _windows_about(box: Tensor, random: torch.Generator) -> Tensor:
    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random)

    centre, sides = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    reach = torch.linspace(0, 1, _JITTERED)[:, None]
    near = centre + sides * reach * _SHIFT * normal(_JITTERED, 2)
    factors = (reach * (_RESIZE * normal(_JITTERED, 1) + _RESHAPE * normal(_JITTERED, 2))).exp()
    centres = torch.cat([near, torch.rand(_RANDOM, 2, generator=random)])
    halves = sides / 2 * torch.cat([factors, (_RESIZE * normal(_RANDOM, 1)).exp().expand(-1, 2)])
    return torch.cat([centres - halves, centres + halves], 1)
