"""A detector with one run's settings."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from vocal.detector import Detector
from vocal.formats.detections import Detection, PhotoResult, detection_of
from vocal.support.cache import digest


@dataclass(frozen=True)
class Search:
    detector: Detector
    threshold: float | Mapping[str, float] | None = None
    all_labels: bool = False
    masks: str | None = None  # the model
    only: Sequence[str] = ()  # of the detector's classes; the others still claim their own objects

    @cached_property
    def key(self) -> str:
        """Changes whenever the detections would, so that a job knows what it may resume."""
        least = self.least_score if self._is_plain else sorted(self.thresholds.items())
        return digest(self.detector.fingerprint(self.masks or False), least, self.all_labels)

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """Of the classes that are kept."""
        detector, given = self.detector, self.threshold
        if given is None or isinstance(given, Mapping):
            own = getattr(detector, "thresholds", {}) | dict(given or {})
            least = dict.fromkeys(detector.names, detector.threshold) | own
        else:
            least = dict.fromkeys(detector.names, given)
        return {name: one for name, one in least.items() if name in self.only or not self.only}

    @property
    def names(self) -> list[str]:
        return list(self.thresholds)

    @cached_property
    def least_score(self) -> float:
        return min(self.thresholds.values())

    @property
    def batch_size(self) -> int:
        return self.detector.batch_size

    def __call__(self, photos: Sequence[Image.Image], cache: bool = True) -> Iterator[Sequence[Detection]]:
        """The detections in each photo of one batch."""
        options = {"all_labels": self.all_labels, "cache": cache}
        found = self.detector.detect_many(photos, self.least_score, masks=self.masks or False, **options)
        return iter(found) if self._is_plain else map(self.kept, found)

    def kept(self, found: Iterable[Detection]) -> list[Detection]:
        return [one for one in found if one.score > self.thresholds.get(one.name, math.inf)]

    @cached_property
    def _is_plain(self) -> bool:
        return not self.only and len(set(self.thresholds.values())) == 1


def entry_of(photo: Image.Image, found: Sequence[Detection]) -> bytes:
    """For the cache, from which a job resumes."""
    return json.dumps([*photo.size, [list(vars(one).values()) for one in found]]).encode()


def result_of(name: str, entry: bytes) -> PhotoResult:
    width, height, rows = json.loads(entry)
    return PhotoResult(name, width, height, list(map(detection_of, rows)))
