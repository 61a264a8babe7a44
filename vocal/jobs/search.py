"""A detector with one run's settings."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

from PIL import Image

from vocal.detector import Detector
from vocal.encoders.sam import Sam
from vocal.formats.detections import Detection, PhotoResult, detection_of
from vocal.support.cache import digest
from vocal.support.runtime import on_device


@dataclass(frozen=True)
class Search:
    detector: Detector
    threshold: float | None = None
    all_labels: bool = False
    masks: str | None = None  # the model

    @cached_property
    def key(self) -> str:
        """Changes whenever the detections would, so that a job knows what it may resume."""
        with on_device(self.detector._device):
            return digest(
                self.detector._key, self.threshold, self.all_labels, self.masks and Sam(self.masks).key
            )

    @property
    def least_score(self) -> float:
        return self.detector._finder.threshold(self.threshold)

    @property
    def batch_size(self) -> int:
        return self.detector._batch_size

    def __call__(self, photos: Sequence[Image.Image]) -> Iterator[Sequence[Detection]]:
        """The detections in each photo of one batch."""
        self.detector._look_ahead(photos)
        for photo in photos:
            yield self.detector.detect(
                photo, self.threshold, all_labels=self.all_labels, masks=self.masks or False
            )


def entry_of(photo: Image.Image, found: Sequence[Detection]) -> bytes:
    """For the cache, from which a job resumes."""
    return json.dumps([*photo.size, list(map(astuple, found))]).encode()


def result_of(name: str, entry: bytes) -> PhotoResult:
    width, height, rows = json.loads(entry)
    return PhotoResult(name, width, height, list(map(detection_of, rows)))
