"""`frozen` as a `Detector`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_area

from vocal.bank.bank import Classifier
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.head import Head, PreparedClassifier, PreparedRegions, log_scores
from vocal.support.errors import VocalError
from vocal.support.runtime import best_device

_SHARED_AREA = 0.5  # of the smaller box


@dataclass(frozen=True)
class FrozenRegions:
    boxes: Tensor  # the proposals, then the windows
    prepared: PreparedRegions
    windows: Tensor  # (W, 6)
    overlaps: Tensor  # (the box head's boxes, DETR's), 1 where one mostly lies in the other

    @classmethod
    def of(cls, photo: PhotoFeatures, head: Head) -> "FrozenRegions":
        boxes, objectness, embeddings, windows = (
            part.to(best_device()).float()
            for part in (photo.boxes, photo.objectness, photo.embeddings, photo.windows)
        )
        firm, extra = boxes.tensor_split([len(boxes) - photo.extras])
        sides = extra[:, None, 2:].minimum(firm[:, 2:]) - extra[:, None, :2].maximum(firm[:, :2])
        overlaps = sides.clamp(min=0).prod(2) > _SHARED_AREA * box_area(extra)[:, None].minimum(
            box_area(firm)
        )
        prepared = head.prepare_regions(embeddings, objectness)
        return cls(torch.cat([boxes, windows[:, :4]]), prepared, windows, overlaps.float())

    def scores(self, classifier: PreparedClassifier) -> Tensor:
        """A window counts for its own class alone, and only where the classifier uses examples."""
        columns = torch.arange(len(classifier.vision), device=self.windows.device)
        own = (self.windows[:, 5:] == columns) & classifier.vision.any(1)
        scores = log_scores(self.prepared, classifier, unfamiliar=own.any(0)).exp()
        firm, extra = scores.tensor_split([self.overlaps.shape[1]])
        # A part of an object looks like its class. So an extra box gives way to DETR's, class by class.
        share = extra.square() / (extra.square() + self.overlaps @ firm.square()).clamp(min=1e-30)
        return torch.cat([firm, extra * share, self.windows[:, 4:5] * own])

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
