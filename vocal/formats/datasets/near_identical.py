"""Finding copies and neighbouring frames, which flatter a figure if a split parts them."""

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from vocal.formats.photos import open_photo
from vocal.support.errors import VocalError, warn
from vocal.support.files import stamp_of
from vocal.support.progress import progress

ALIKE = 0.85  # the cosine of two thumbnails; unrelated photos stay under 0.5
_SIDE, _BLUR = 16, 5
_NOISE = 16.0  # the length of a thumbnail whose detail is one grey level
_PAIRS = 4 * 10**6  # at a time
_JPEG = (".jpg", ".jpeg", ".jfif")

T = TypeVar("T")


def groups_of(paths: Sequence[Path], most: int, warns: bool = True) -> list[list[Path]]:
    """All of the photos, with near-identical ones in one group, in the order of each group's first.

    A fixed camera makes all its photos alike. So where a group would exceed `most`, its photos are compared
    without the scene that they share. What is then still too large is cut into runs, in the order of names.
    """
    details, groups, cut = thumbnails(paths), list[np.ndarray](), 0
    for scene in _linked(details):
        if len(scene) <= max(1, most):
            groups.append(scene)
            continue
        for rows in _linked(details[scene] - np.median(details[scene], 0)):
            in_order = sorted(scene[rows], key=lambda row: _natural(paths[row]))
            groups += (runs := np.array_split(in_order, -(-len(rows) // max(1, most))))
            cut += len(rows) * (len(runs) > 1)
    if cut and warns:
        warn(
            f"{cut:,} photos are near-identical, and too many for one side of the split. They are split in "
            "runs, so a figure holds for their scene alone"
        )
    return [[paths[row] for row in sorted(rows)] for rows in sorted(groups, key=min)]


def first_of(groups: Iterable[list[T]], wanted: int, most: int) -> list[T]:
    """Each whole group that brings their number nearer to `wanted`, and not past `most`."""
    taken: list[T] = []
    for group in groups:
        if len(taken) + len(group) / 2 <= wanted and len(taken) + len(group) <= most:
            taken += group
    return taken


def dealt(groups: Iterable[list[T]], count: int) -> list[list[T]]:
    """Up to `count` folds, where each group in turn goes whole to the smallest."""
    folds: list[list[T]] = [[] for _ in range(count)]
    for group in groups:
        min(folds, key=len).extend(group)
    return [fold for fold in folds if fold]


def thumbnails(paths: Sequence[Path]) -> np.ndarray:
    """(N, D): each photo's coarse detail, in grey levels. It is NaN for one that cannot be read."""
    from scipy.ndimage import uniform_filter  # slow to import, and most commands split nothing

    with ThreadPoolExecutor(4) as pool:
        listed = list(
            progress(pool.map(_thumbnail, paths, map(stamp_of, paths)), "Comparing photos", len(paths))
        )
    greys = np.array(listed, np.float32).reshape(-1, _SIDE, _SIDE)
    return (greys - uniform_filter(greys, (1, _BLUR, _BLUR))).reshape(-1, _SIDE**2)


def directions(details: np.ndarray) -> np.ndarray:
    """(N, D + 1) of unit length, whose products are compared with `ALIKE`. Blank photos are all alike."""
    rows = np.column_stack([details, np.full(len(details), _NOISE, np.float32)])
    return np.nan_to_num(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _linked(details: np.ndarray) -> list[np.ndarray]:
    """The rows of each set that a chain of near-identical pairs joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, count = directions(details), len(details)
    sets, step = np.arange(count), max(1, _PAIRS // max(1, count))
    for start in range(0, count, step):
        block = slice(start, start + step)
        alike = (rows[block] @ rows[start:].T >= ALIKE) & (sets[block, None] != sets[start:])
        pairs = tuple(sets[start + places] for places in alike.nonzero())
        links = coo_array((np.ones(len(pairs[0]), bool), pairs), (count, count))
        sets = connected_components(links, directed=False)[1][sets]
    order = sets.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(sets[order])) + 1) if count else []


@lru_cache(5000)
def _thumbnail(path: Path, _stamp: object) -> np.ndarray:
    try:
        if path.suffix.lower() in _JPEG:
            with Image.open(path) as stored:
                stored.draft("L", (4 * _SIDE, 4 * _SIDE))  # decodes an eighth of each side
                photo = ImageOps.exif_transpose(stored)
        else:
            photo = open_photo(path)
    except (VocalError, OSError, ValueError, Image.DecompressionBombError):  # whoever uses it tells the cause
        return np.full((_SIDE, _SIDE), np.nan)
    return np.asarray(photo.convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX))


def _natural(path: Path) -> list[str]:
    """2.jpg comes before 10.jpg."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.as_posix())]
