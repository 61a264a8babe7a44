"""One photo's detections, as other libraries and notebooks take them."""

import io
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from vocal.classes import PhotoSource
from vocal.formats.datasets.tables import CORNERS
from vocal.formats.detections import Detection
from vocal.formats.drawing import with_detections
from vocal.formats.photos import as_photo
from vocal.support.extras import extra

_PREVIEW_SIDE = 960


class Detections(list[Detection]):
    """A list of one photo's `Detection`s, best first. A notebook shows it as a picture.

    `names` are all the detector's classes, `size` is the upright photo's (width, height), and `path` its file
    if it came from one.
    """

    def __init__(
        self, found: Iterable[Detection], names: Sequence[str], source: PhotoSource, photo: Image.Image
    ) -> None:
        super().__init__(found)
        self.names, self.size = names, photo.size
        self.path = Path(source) if isinstance(source, str | PathLike) else None
        # Small, or a list of results would keep every frame of a stream in memory.
        self._preview = None if self.path else _jpeg(photo)

    def counts(self) -> dict[str, int]:
        """By class, with zeros."""
        counts = dict.fromkeys(self.names, 0)
        for found in self:
            counts[found.name] += 1
        return counts

    def to_polars(self) -> pl.DataFrame:
        """With the columns name, score, x1, y1, x2 and y2."""
        schema = {"name": pl.String()} | dict.fromkeys(["score", *CORNERS], pl.Float64())
        return pl.DataFrame([(found.name, found.score, *found.box) for found in self], schema, orient="row")

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, whose `class_id` is the place in `names`."""
        id_of, masks = {name: i for i, name in enumerate(self.names)}, [found.mask for found in self]
        return extra("supervision", "supervision").Detections(
            xyxy=np.array([found.box for found in self], np.float32).reshape(-1, 4),
            mask=np.array(masks) if masks and masks[0] is not None else None,
            confidence=np.array([found.score for found in self], np.float32),
            class_id=np.array([id_of[found.name] for found in self], int),
            data={"class_name": np.array([found.name for found in self], str)},
        )

    def _repr_jpeg_(self) -> bytes:
        photo = as_photo(self.path or Image.open(io.BytesIO(self._preview or b"")))
        photo.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        return _jpeg(with_detections(photo, self, self.names, photo.width / self.size[0]))


def _jpeg(photo: Image.Image) -> bytes:
    photo.reduce(-(-max(photo.size) // _PREVIEW_SIDE)).save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()
