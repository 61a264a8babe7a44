"""Reading boxes from feature maps. Boxes are (N, 4), in [0, 1] of the map."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from vocal.detectors.tiles import Window


def planes_of(tokens: Tensor) -> Tensor:
    """(..., G * G, K) -> (..., K, G, G)"""
    side = math.isqrt(tokens.shape[-2])
    return tokens.transpose(-1, -2).unflatten(-1, (side, side))


def integral_of(planes: Tensor) -> Tensor:
    """(K, H, W) -> (K, H + 1, W + 1), so that the mean over any box costs four samples."""
    return pad(planes.cumsum(1).cumsum(2), (1, 0, 1, 0)) / (planes.shape[1] * planes.shape[2])


def pooled(integral: Tensor, boxes: Tensor, bins: int, context: float) -> Tensor:
    """(N, K, bins, bins): the mean in each bin of the boxes, enlarged by `context`. Outside the map is 0."""
    centres, sides = (
        (boxes[:, :2] + boxes[:, 2:]) / 2,
        (boxes[:, 2:] - boxes[:, :2]).clamp(min=2e-3) * context,
    )
    xs, ys = (centres[..., None] + sides[..., None] * torch.linspace(-0.5, 0.5, bins + 1)).unbind(1)
    points = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), -1).clamp(0, 1) * 2 - 1
    corners = grid_sample(integral[None], points.flatten(1, 2)[None], align_corners=True)[0]
    sums = corners.unflatten(2, (bins + 1, bins + 1)).diff(dim=2).diff(dim=3).transpose(0, 1)
    return sums * (bins**2 / sides.prod(1))[:, None, None, None]


def stitched(planes: Tensor, windows: list[Window], size: tuple[int, int]) -> Tensor:
    """The maps (V, K, G, G) of a square grid of tiles -> (K, H, W), each cell from its nearest tile."""
    tiles, grid = math.isqrt(len(windows)), planes.shape[-1]
    joined = planes.unflatten(0, (tiles, tiles)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    for axis, listed in enumerate((windows[:tiles], windows[::tiles]) if tiles > 1 else ()):
        length, cells = listed[0][axis + 2] - listed[0][axis], []
        count = round(grid * size[axis] / length)
        for cell in range(count):
            places = [((cell + 0.5) * size[axis] / count - window[axis]) / length for window in listed]
            tile = min(range(tiles), key=[abs(place - 0.5) for place in places].__getitem__)
            cells.append(tile * grid + int(places[tile] * grid))
        joined = joined.index_select(2 - axis, torch.tensor(cells))
    return joined
