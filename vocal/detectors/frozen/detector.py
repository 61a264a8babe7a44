"""`frozen` as a `Detector`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vocal.classifiers.bank import Classifier
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.head import Head, PreparedClassifier, PreparedRegions, log_scores
from vocal.support.errors import VocalError
from vocal.support.runtime import best_device


@dataclass(frozen=True)
class FrozenRegions:
    boxes: Tensor  # the proposals, then the windows
    prepared: PreparedRegions
    windows: Tensor  # (W, 6)

    @classmethod
    def of(cls, photo: PhotoFeatures, head: Head) -> "FrozenRegions":
        boxes, objectness, embeddings, windows = (p.to(best_device()).float() for p in vars(photo).values())
        return cls(torch.cat([boxes, windows[:, :4]]), head.prepare_regions(embeddings, objectness), windows)

    def scores(self, classifier: PreparedClassifier) -> Tensor:
        """A window counts for its own class alone, and only where the classifier uses examples."""
        columns = torch.arange(len(classifier.vision), device=self.windows.device)
        own = self.windows[:, 4:5] * (self.windows[:, 5:] == columns) * classifier.vision.any(1)
        return torch.cat([log_scores(self.prepared, classifier).exp(), own])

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
        return FrozenRegions.of(self._features[image["image_id"]], self._head)
