"""A photo with what is known of it."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import torch
from cachetools import LRUCache, cached
from PIL import Image
from torch import Tensor

from vocal.formats.photos import file_and_page, open_photo
from vocal.support.cache import digest

_CACHED_BYTES = 400 * 10**6


class Role(IntEnum):
    NONE = 0  # padding
    OBJECT = 1
    IGNORED = 2  # it may be an object
    REFUSED = 3  # it is not one of its class


@dataclass(frozen=True)
class Boxes:
    """Of one photo or crop, or with a leading dimension of several."""

    corners: Tensor  # (K, 4), in pixels
    classes: Tensor  # (K,)
    roles: Tensor  # (K,)
    weights: Tensor  # (K,): 1 for the user's, and less for a teacher's

    @classmethod
    def of(cls, rows: Sequence[tuple[Sequence[float], int, Role, float]]) -> "Boxes":
        columns = ([row[place] for row in rows] for place in range(4))
        kinds = torch.float32, torch.long, torch.long, torch.float32
        corners, *rest = (
            torch.tensor(column, dtype=kind) for column, kind in zip(columns, kinds, strict=True)
        )
        return cls(corners.view(-1, 4), *rest)

    def __getitem__(self, rows: Tensor) -> "Boxes":
        return Boxes(*(part[rows] for part in vars(self).values()))

    def within(self, size: tuple[int, int]) -> "Boxes":
        """Cut to a photo of this size."""
        corners = self.corners.clamp(min=0).minimum(torch.tensor(size * 2))
        return replace(self, corners=corners)[(corners[:, 2:] > corners[:, :2]).all(1)]

    def to(self, device: torch.device) -> "Boxes":
        return Boxes(*(part.to(device) for part in vars(self).values()))

    @property
    def objects(self) -> "Boxes":
        return self[self.roles == Role.OBJECT]


@dataclass(frozen=True, eq=False)
class Labelled:
    path: Path
    size: tuple[int, int]  # (width, height), to which its boxes refer
    boxes: Boxes
    background: float  # the weight of a place without a box: 1 only if the photo is known to be complete
    closed: Sequence[int] = ()  # the classes for which it is

    @property
    def key(self) -> str:
        """Changes with all that training takes from it. A frame's file is named after its pixels."""
        boxes = (part.numpy().tobytes() for part in vars(self.boxes).values())
        return digest(
            self.path.name,
            file_and_page(self.path)[0].stat().st_size,
            self.size,
            self.background,
            self.closed,
            *boxes,
        )

    def picture(self, side: int | None = None) -> Image.Image:
        """With no more than `side` pixels along its longer side. It must not be changed."""
        return _picture(self, side)


@cached(LRUCache(_CACHED_BYTES, lambda picture: 4 * picture.width * picture.height), lock=threading.Lock())
def _picture(photo: Labelled, side: int | None) -> Image.Image:
    picture = open_photo(photo.path, photo.size)
    if side:
        picture.thumbnail((side, side), Image.Resampling.BILINEAR)
    return picture


def objects_by_class(photos: Sequence[Labelled]) -> Mapping[int, list[tuple[Labelled, int]]]:
    """Each with its photo and its row there."""
    result: dict[int, list[tuple[Labelled, int]]] = {}
    for photo in photos:
        for row in torch.nonzero(photo.boxes.roles == Role.OBJECT)[:, 0].tolist():
            result.setdefault(int(photo.boxes.classes[row]), []).append((photo, row))
    return dict(sorted(result.items()))
