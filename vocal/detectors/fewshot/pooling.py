"""Reading boxes from feature maps. A map is (..., H, W, K), and boxes are (N, 4) in [0, 1] of it."""

import math

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from vocal.detectors.tiles import Window


def grid_of(tokens: Tensor) -> Tensor:
    """(..., G * G, K) -> (..., G, G, K)"""
    side = math.isqrt(tokens.shape[-2])
    return tokens.unflatten(-2, (side, side))


def integral_of(maps: Tensor) -> Tensor:
    """(..., H, W, K) -> (..., H + 1, W + 1, K), so that the mean over any box costs four samples."""
    return pad(maps.cumsum(-3).cumsum(-2), (0, 0, 1, 0, 1, 0)) / (maps.shape[-3] * maps.shape[-2])


def bin_edges(centres: Tensor, sides: Tensor, bins: int, cells: int) -> tuple[Tensor, Tensor]:
    """Along one axis of an integral: the cell before each edge (..., bins + 1), and how far it is past it."""
    steps = torch.linspace(-0.5, 0.5, bins + 1, device=centres.device)
    edges = (centres[..., None] + sides[..., None] * steps).clamp(0, 1) * cells
    before = edges.floor().clamp(max=cells - 1)
    return before.long(), edges - before


def weighted_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """(R, K), and rows with their weights (..., T) -> their sums (..., K)."""
    if torch.compiler.is_exporting():  # ONNX would loop over the sums
        terms = (table[rows[..., tap]] * weights[..., tap, None] for tap in range(rows.shape[-1]))
        return sum(terms, next(terms))
    sums = embedding_bag(rows.flatten(0, -2), table, per_sample_weights=weights.flatten(0, -2), mode="sum")
    return sums.unflatten(0, rows.shape[:-1])


def pooled(
    integral: Tensor, boxes: Tensor, bins: int, context: float, owners: Tensor | None = None
) -> Tensor:
    """(N, bins, bins, K): the mean in each bin of the boxes, enlarged by `context`. Outside the map is 0.

    With several integrals (C, H + 1, W + 1, K), `owners` (N,) says which one each box reads.
    """
    height, width = integral.shape[-3:-1]
    centres, sides = (
        (boxes[:, :2] + boxes[:, 2:]) / 2,
        (boxes[:, 2:] - boxes[:, :2]).clamp(min=2e-3) * context,
    )
    xs, across = bin_edges(centres[:, 0], sides[:, 0], bins, width - 1)
    ys, down = bin_edges(centres[:, 1], sides[:, 1], bins, height - 1)
    ys = ys if owners is None else ys + height * owners[:, None]
    corner = (ys * width)[:, :, None] + xs[:, None]
    scale = (bins**2 / (sides[:, 0] * sides[:, 1]))[:, None]
    shares = [(scale * y)[:, :, None] * x[:, None] for y in (1 - down, down) for x in (1 - across, across)]
    rows = torch.stack([corner, corner + 1, corner + width, corner + width + 1], 3)
    return weighted_rows(integral.flatten(0, -2), rows, torch.stack(shares, 3)).diff(dim=1).diff(dim=2)


def stitched(maps: Tensor, windows: list[Window], size: tuple[int, int]) -> Tensor:
    """The maps (V, G, G, K) of a square grid of tiles -> (H, W, K), each cell from its nearest tile."""
    tiles, grid = math.isqrt(len(windows)), maps.shape[1]
    joined = maps.unflatten(0, (tiles, tiles)).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    for axis, listed in enumerate((windows[:tiles], windows[::tiles]) if tiles > 1 else ()):
        length, cells = listed[0][axis + 2] - listed[0][axis], []
        count = round(grid * size[axis] / length)
        for cell in range(count):
            places = [((cell + 0.5) * size[axis] / count - window[axis]) / length for window in listed]
            tile = min(range(tiles), key=[abs(place - 0.5) for place in places].__getitem__)
            cells.append(tile * grid + int(places[tile] * grid))
        joined = joined.index_select(1 - axis, torch.tensor(cells, device=maps.device))
    return joined
