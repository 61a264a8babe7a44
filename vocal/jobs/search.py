"""A detector with one run's settings."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

from PIL import Image

from vocal.detector import Detector
from vocal.formats.detections import Detection, PhotoResult, detection_of
from vocal.support.cache import digest


@dataclass(frozen=True)
class Search:
    detector: Detector
    threshold: float | None = None
    all_labels: bool = False
    masks: str | None = None  # the model

    @cached_property
    def key(self) -> str:
        """Changes whenever the detections would, so that a job knows what it may resume."""
        return digest(self.detector.fingerprint(self.masks or False), self.least_score, self.all_labels)

    @property
    def least_score(self) -> float:
        return self.detector.threshold if self.threshold is None else self.threshold

    @property
    def batch_size(self) -> int:
        return self.detector.batch_size

    def __call__(self, photos: Sequence[Image.Image], cache: bool = True) -> Iterator[Sequence[Detection]]:
        """The detections in each photo of one batch."""
        options = {"all_labels": self.all_labels, "cache": cache}
        return self.detector.detect_many(photos, self.threshold, masks=self.masks or False, **options)


def entry_of(photo: Image.Image, found: Sequence[Detection]) -> bytes:
    """For the cache, from which a job resumes."""
    return json.dumps([*photo.size, list(map(astuple, found))]).encode()


def result_of(name: str, entry: bytes) -> PhotoResult:
    width, height, rows = json.loads(entry)
    return PhotoResult(name, width, height, list(map(detection_of, rows)))
