"""Each photo's latest suggestions, so that an export need not search all the photos again."""

from dataclasses import dataclass

import numpy as np

from vocal.formats.detections import Detection
from vocal.support.files import stamp_of
from vocal.teach.fit import Fit
from vocal.teach.photo_set import PhotoSet


@dataclass(frozen=True, slots=True)
class _Kept:
    fit: int  # its number
    stamp: object  # of the photo's file
    rows: np.ndarray  # (N, 6): a class id, a score and a box


class KeptSuggestions:
    def __init__(self, photo_set: PhotoSet) -> None:
        self._photo_set, self._photos = photo_set, dict[str, _Kept]()

    def put(self, photo: str, fit: Fit, found: list[Detection]) -> None:
        rows = np.array([(fit.id_of[one.name], one.score, *one.box) for one in found], np.float32)
        self._photos[photo] = _Kept(fit.number, stamp_of(self._photo_set.path(photo)), rows.reshape(-1, 6))

    def is_from(self, photo: str, fit: Fit) -> bool:
        return (kept := self._get(photo)) is not None and kept.fit == fit.number

    def get(self, photo: str, fit: Fit, floor: float) -> list[Detection]:
        """Under the names of `fit`, though an earlier one may have found them."""
        names, kept = {class_id: name for name, class_id in fit.id_of.items()}, self._get(photo)
        rows = kept.rows[kept.rows[:, 1] > floor].tolist() if kept else []
        return [Detection(names[i], score, tuple(box)) for i, score, *box in rows if i in names]

    def _get(self, photo: str) -> _Kept | None:
        kept = self._photos.get(photo)
        return kept if kept and kept.stamp == stamp_of(self._photo_set.path(photo)) else None
