"""One photo's detections, as other libraries and notebooks take them."""

import io
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, SupportsIndex, cast, overload

import numpy as np
import polars as pl
from PIL import Image

from vocal.formats.datasets.tables import CORNERS
from vocal.formats.detections import Detection, TrackedDetection
from vocal.formats.drawing import with_detections
from vocal.formats.lazy_photo import Photo
from vocal.formats.photos import as_photo
from vocal.support.errors import VocalError, abridge
from vocal.support.extras import extra

_PREVIEW_SIDE = 960
# Of photos that have no file. Only the latest stay, or a list of results would hold a whole video.
_previews: deque[io.BytesIO] = deque(maxlen=200)


class Detections(list[Detection]):
    """A list of one photo's `Detection`s, best first. A notebook shows it as a picture.

    `names` are all the detector's classes, `size` is the upright photo's (width, height), and `path` its file
    if it came from one. A slice or a `filter` of it is one too.
    """

    def __init__(
        self,
        found: Iterable[Detection] = (),
        names: Sequence[str] = (),
        photo: Photo | None = None,
    ) -> None:
        """It also takes an iterable alone, as `dataclasses.asdict` and the like expect of a list's type."""
        super().__init__(found)
        self.names, self.size = list(names), photo.size if photo else None
        self.path = Path(photo.source) if photo and isinstance(photo.source, str | PathLike) else None
        self._preview: weakref.ref[io.BytesIO] | None = None
        if photo and not self.path:
            _previews.append(preview := _jpeg(photo.image))
            self._preview = weakref.ref(preview)

    @overload
    def __getitem__(self, place: SupportsIndex) -> Detection: ...
    @overload
    def __getitem__(self, place: slice) -> Self: ...
    def __getitem__(self, place: SupportsIndex | slice) -> Detection | Self:
        if isinstance(place, slice):
            return self._with(super().__getitem__(place))
        return super().__getitem__(place)

    def filter(
        self,
        names: str | Iterable[str] | None = None,
        threshold: float | Mapping[str, float] = 0.0,
        where: Callable[[Detection], object] | None = None,
    ) -> Self:
        """Those of the classes `names` that score above `threshold`, and for which `where` is true."""
        known = list(self.counts())
        kept = set(known if names is None else [names] if isinstance(names, str) else names)
        least = threshold if isinstance(threshold, Mapping) else dict.fromkeys(known, threshold)
        if self.names and (unknown := sorted({*kept, *least} - {*known})):
            raise VocalError(f"the detector has no class {unknown[0]!r}; it has {abridge(known, 20)}")
        return self._with(
            one
            for one in self
            if one.name in kept and one.score > least.get(one.name, 0) and (not where or where(one))
        )

    def _with(self, found: Iterable[Detection]) -> Self:
        other = type(self)(found)
        vars(other).update(vars(self))
        return other

    def counts(self) -> dict[str, int]:
        """By class, with zeros."""
        return dict.fromkeys(self.names, 0) | Counter(found.name for found in self)

    def to_polars(self) -> pl.DataFrame:
        """With the columns name, score, x1, y1, x2 and y2."""
        schema = {"name": pl.String()} | dict.fromkeys(["score", *CORNERS], pl.Float64())
        return pl.DataFrame([(found.name, found.score, *found.box) for found in self], schema, orient="row")

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, whose `class_id` is the place in `names`."""
        id_of, masks = {name: i for i, name in enumerate(self.counts())}, [found.mask for found in self]
        return extra("supervision", "supervision").Detections(
            xyxy=np.array([found.box for found in self], np.float32).reshape(-1, 4),
            mask=np.array(masks) if masks and all(mask is not None for mask in masks) else None,
            confidence=np.array([found.score for found in self], np.float32),
            class_id=np.array([id_of[found.name] for found in self], int),
            data={"class_name": np.array([found.name for found in self], str)},
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_preview": None}

    def _repr_jpeg_(self) -> bytes | None:
        """None, for which a notebook shows the list, once the photo is gone."""
        preview = self._preview and self._preview()
        source = Image.open(io.BytesIO(preview.getvalue())) if preview else self.path
        if not source or not self.size:
            return None
        try:
            photo = as_photo(source)
        except VocalError:
            return None
        photo.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        return _jpeg(with_detections(photo, self, self.names, photo.width / self.size[0])).getvalue()


class FrameDetections(Detections):
    """One frame's `TrackedDetection`s. `frame` counts from 0, and `time` is in seconds."""

    frame, time = 0, 0.0

    @property
    def track_ids(self) -> list[int | None]:
        return [cast(TrackedDetection, found).track_id for found in self]

    def to_polars(self) -> pl.DataFrame:
        return super().to_polars().with_columns(track_id=pl.Series(self.track_ids, dtype=pl.Int64))

    def to_supervision(self) -> Any:
        """Its `tracker_id` is -1 for a box of no track."""
        converted = super().to_supervision()
        converted.tracker_id = np.array([track or -1 for track in self.track_ids], int)
        return converted


def _jpeg(photo: Image.Image) -> io.BytesIO:
    photo.reduce(-(-max(photo.size) // _PREVIEW_SIDE)).save(content := io.BytesIO(), "JPEG", quality=85)
    return content
