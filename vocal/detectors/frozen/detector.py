"""`frozen` as a `Detector`."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from vocal.classifiers.bank import Classifier
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.head import Head, PreparedClassifier, PreparedRegions, log_scores
from vocal.support.errors import VocalError
from vocal.support.runtime import best_device


@dataclass(frozen=True)
class FrozenRegions:
    boxes: Tensor
    prepared: PreparedRegions

    def scores(self, classifier: PreparedClassifier) -> Tensor:
        return log_scores(self.prepared, classifier).exp()

    def masks(self, rows: Tensor) -> list[str]:
        raise VocalError("the frozen detector has no masks")


class FrozenDetector:
    score_floor = 0.0
    has_masks = False
    released_classifier = None

    def __init__(self, head: Head, features: dict[int, PhotoFeatures]) -> None:
        self.encoder = head.encoder
        self._head = head.to(best_device())
        self._features = features

    def prepare(self, classifier: Classifier) -> PreparedClassifier:
        return self._head.prepare_classifier(classifier.to(best_device()))

    def regions(self, image: dict[str, Any]) -> FrozenRegions:
        photo = self._features[image["image_id"]]
        boxes, objectness, embeddings = (part.to(best_device()).float() for part in vars(photo).values())
        return FrozenRegions(boxes, self._head.prepare_regions(embeddings, objectness))
