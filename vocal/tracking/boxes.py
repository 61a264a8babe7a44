"""Boxes (N, 4) as (x1, y1, x2, y2): which overlap, how they pair up, and what they look like."""

import numpy as np
from PIL import Image

_COLUMNS, _ROWS = 8, 16  # of the pixels that are sampled from a box
_SHADES, _TINT, _DARK = 5, 0.07, 30  # a tint is a share of the brightness, which counts as `_DARK` more
BINS = 2 * _SHADES * 9


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 1)


def shared_area(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    sides = np.minimum(one[..., 2:], other[..., 2:]) - np.maximum(one[..., :2], other[..., :2])
    return np.maximum(sides, 0).prod(-1)


def iou(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Row by row."""
    shared = shared_area(one, other)
    return shared / (sizes(one).prod(-1) + sizes(other).prod(-1) - shared)


def overlapping(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows (P,) in each of all pairs that overlap. In a crowd these are few among all pairs."""
    a, b = one.T.astype(np.float32)[..., None], np.ascontiguousarray(other.T, np.float32)
    meet = (a[0] < b[2]) & (a[2] > b[0]) & (a[1] < b[3]) & (a[3] > b[1])
    return np.divmod(np.flatnonzero(meet), max(len(other), 1))


def assigned(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The places of the one-to-one pairs with the highest sum of gains, which are positive."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and photos do not need it

    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    if not len(rest := np.flatnonzero(~alone)):
        return np.flatnonzero(alone)
    i, j = (np.unique(part[rest], return_inverse=True)[1] for part in (rows, columns))
    table, places = np.zeros((i.max() + 1, j.max() + 1)), np.full((i.max() + 1, j.max() + 1), -1)
    table[i, j], places[i, j] = gains[rest], rest
    chosen = places[linear_sum_assignment(table, maximize=True)]
    return np.concatenate([np.flatnonzero(alone), chosen[chosen >= 0]])


def looks(picture: Image.Image, boxes: np.ndarray) -> np.ndarray:
    """(N, B) histograms of the colours in each box's middle, for its upper and lower half. Each sums to 1."""
    if not len(boxes):
        return np.zeros((0, BINS), np.float32)
    left, top, right, bottom = boxes.clip(0, np.array(picture.size * 2) - 1).T[..., None]
    xs = (left + (right - left) * np.linspace(0.25, 0.75, _COLUMNS)).astype(int)
    ys = (top + (bottom - top) * (np.arange(_ROWS) + 0.5) / _ROWS).astype(int)
    pixels = np.asarray(picture).reshape(-1, 3).take(ys[:, :, None] * picture.width + xs[:, None], axis=0)
    red, green, blue = np.moveaxis(pixels, -1, 0).astype(np.float32)
    # Most clothes and cars are dark or dull, so the steps are finest there.
    grey = (red + green + blue) / 3
    colours, tint = np.sqrt(grey * (_SHADES**2 / 256)).astype(np.uint8), _TINT * (grey + _DARK)
    for excess in ((red - blue) / 2, green - grey):
        colours = 3 * colours + (excess > -tint) + (excess > tint)
    halves = (np.arange(_ROWS) >= _ROWS // 2)[:, None] * (BINS // 2)
    bins = np.arange(len(boxes))[:, None, None] * BINS + halves + colours
    counts = np.bincount(bins.ravel(), minlength=len(boxes) * BINS).reshape(-1, BINS)
    return counts.astype(np.float32) / (_ROWS * _COLUMNS)


def likeness(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of histograms, row by row: the Bhattacharyya coefficient, from 0 to 1."""
    return np.sqrt(one * other).sum(-1)
