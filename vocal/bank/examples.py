"""Examples as boxes in photos."""

from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor

from vocal.classes import Example
from vocal.formats.lazy_photo import Photo, identity_of
from vocal.support.errors import VocalError

_FRAMED_SIDE, _FRAME_SIDE = 192, 384
_LEAST_SIDE = 0.99  # a pixel, less rounding


def by_photo(examples: Sequence[Example]) -> list[list[int]]:
    """The positions of each photo's examples."""
    groups: dict[object, list[int]] = {}
    for index, example in enumerate(examples):
        groups.setdefault((identity_of(example.photo), example.box is None), []).append(index)
    return list(groups.values())


def placed(examples: Sequence[Example]) -> tuple[Photo, Tensor]:
    """The photo and the boxes (N, 4) of examples that share it.

    A cut-out is put into a frame, since it will be compared with objects in a scene.
    """
    photo = Photo.of(examples[0].photo, examples[0].labelled_size)
    if examples[0].box is not None:
        return photo, boxes_in(photo.size, examples)
    width, height = (max(1, round(side * _FRAMED_SIDE / max(photo.size))) for side in photo.size)
    left, top = (_FRAME_SIDE - width) // 2, (_FRAME_SIDE - height) // 2

    def framed(picture: Image.Image) -> Image.Image:
        frame = Image.new("RGB", (_FRAME_SIDE,) * 2, "grey")
        frame.paste(picture.resize((width, height)), (left, top))
        return frame

    box = torch.tensor([left, top, left + width, top + height], dtype=torch.float32)
    return photo.changed(framed, "framed", (_FRAME_SIDE, _FRAME_SIDE)), box.expand(len(examples), 4)


def boxes_in(size: tuple[int, int], examples: Sequence[Example]) -> Tensor:
    """(N, 4), cut to the photo."""
    boxes = torch.tensor([example.box for example in examples], dtype=torch.float32)
    boxes = boxes.clamp(min=0).minimum(torch.tensor(size * 2))
    for example, side in zip(examples, (boxes[:, 2:] - boxes[:, :2]).amin(1), strict=True):
        if side < _LEAST_SIDE:
            sides = f"{size[0]} x {size[1]}"
            raise VocalError(f"{example.label}: the box covers no pixel of the photo, which is {sides}")
    return boxes
