"""Examples as boxes in photos."""

from collections.abc import Hashable, Sequence
from os import PathLike

import torch
from PIL import Image
from torch import Tensor

from vocal.classes import Example
from vocal.formats.photos import as_photo, open_photo
from vocal.support.errors import VocalError
from vocal.support.files import stamp_of

_FRAMED_SIDE, _FRAME_SIDE = 192, 384
_LEAST_SIDE = 0.99  # a pixel, less rounding


def placed(example: Example) -> tuple[Image.Image, Tensor]:
    """A photo, and the example's box (4,) in it."""
    photo, boxes = in_one_photo([example])
    return photo, boxes[0]


def source_of(example: Example) -> object:
    """Equal for the examples of one photo."""
    return str(example.photo) if isinstance(example.photo, str | PathLike) else id(example.photo)


def photo_key(example: Example) -> Hashable:
    """For `remembered`. None for a picture in memory, which may change unseen."""
    stamp = stamp_of(example.photo) if isinstance(example.photo, str | PathLike) else None
    return stamp and (stamp, example.labelled_size)


def examples_key(examples: Sequence[Example]) -> Hashable:
    keys = tuple((photo_key(one), tuple(one.box or ()), one.seed) for one in examples)
    return keys if all(key[0] for key in keys) else None


def by_photo(examples: Sequence[Example]) -> list[list[int]]:
    """The positions of each photo's examples."""
    groups: dict[object, list[int]] = {}
    for index, example in enumerate(examples):
        groups.setdefault((source_of(example), example.box is None), []).append(index)
    return list(groups.values())


def opened(example: Example) -> Image.Image:
    source = example.photo
    return (
        open_photo(source, example.labelled_size) if isinstance(source, str | PathLike) else as_photo(source)
    )


def in_one_photo(examples: Sequence[Example]) -> tuple[Image.Image, Tensor]:
    """The photo and the boxes (N, 4) of examples that share it, or a frame for a cut-out."""
    photo = opened(examples[0])
    if examples[0].box is None:
        photo, box = _framed(photo)
        return photo, box.expand(len(examples), 4)
    return photo, boxes_in(photo.size, examples)


def boxes_in(size: tuple[int, int], examples: Sequence[Example]) -> Tensor:
    """(N, 4), cut to the photo."""
    boxes = torch.tensor([example.box for example in examples], dtype=torch.float32)
    boxes = boxes.clamp(min=0).minimum(torch.tensor(size * 2))
    for example, side in zip(examples, (boxes[:, 2:] - boxes[:, :2]).amin(1), strict=True):
        if side < _LEAST_SIDE:
            sides = f"{size[0]} x {size[1]}"
            raise VocalError(f"{example.label}: the box covers no pixel of the photo, which is {sides}")
    return boxes


def _framed(picture: Image.Image) -> tuple[Image.Image, Tensor]:
    """The picture as one object of a scene, which is what it is compared with, and its box (1, 4)."""
    width, height = (max(1, round(side * _FRAMED_SIDE / max(picture.size))) for side in picture.size)
    frame, left, top = (
        Image.new("RGB", (_FRAME_SIDE,) * 2, "grey"),
        (_FRAME_SIDE - width) // 2,
        (_FRAME_SIDE - height) // 2,
    )
    frame.paste(picture.resize((width, height)), (left, top))
    return frame, torch.tensor([[left, top, left + width, top + height]], dtype=torch.float32)
