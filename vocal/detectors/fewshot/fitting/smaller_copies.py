"""A support photo at smaller sizes, from which a head learns what its objects look like from afar.

The copies share one picture, so they cost one pass of the networks.
"""

import torch
from PIL import Image
from torch import Tensor

from vocal.detectors.fewshot.settings import ViewSettings
from vocal.detectors.fewshot.views import picture_of, to_photo, to_shares
from vocal.detectors.tiles import Window
from vocal.formats.lazy_photo import Photo

_PLACES = (0.04, 0.04, 1 / 2), (0.6, 0.6, 1 / 3)  # left, top and side, as shares of the picture
_GREY = (128, 128, 128)


def with_copies(photo: Photo, settings: ViewSettings) -> Photo:
    factor = min(1, settings.longest_side / max(photo.size))
    width, height = (max(6, round(side * factor)) for side in photo.size)

    def pasted(image: Image.Image) -> Image.Image:
        source, picture = (
            picture_of(image, (0, 0, *image.size), settings),
            Image.new("RGB", (width, height), _GREY),
        )
        for left, top, right, bottom in _windows(width, height):
            picture.paste(source.resize((right - left, bottom - top)), (left, top))
        return picture

    return photo.changed(pasted, _PLACES, (width, height))


def in_original(boxes: Tensor, size: tuple[int, int], original: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The rows of those boxes (N, 4) of that picture that lie in a copy, and where they are in the photo."""
    shares = torch.stack([to_shares(boxes, window) for window in _windows(*size)])
    copies, rows = ((shares > -0.03) & (shares < 1.03)).all(2).nonzero().T
    return rows, to_photo(shares[copies, rows].clamp(0, 1), (0, 0, *original))


def _windows(width: int, height: int) -> list[Window]:
    return [
        (round(x * width), round(y * height), round((x + side) * width), round((y + side) * height))
        for x, y, side in _PLACES
    ]
