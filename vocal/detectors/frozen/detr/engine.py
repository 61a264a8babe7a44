"""`frozen` on DETR as an `Engine`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_area

from vocal.bank.bank import Classifier
from vocal.bank.lesson import Lesson, TemplateLesson
from vocal.classes import Example, GivenClass
from vocal.detectors.frozen.detr.box_head import BoxHead
from vocal.detectors.frozen.detr.extract import class_templates, photo_features
from vocal.detectors.frozen.detr.proposals import Proposer
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.head import Head, PreparedClassifier, PreparedRegions, log_scores
from vocal.detectors.plain import PlainEngine
from vocal.detectors.protocol import Hints
from vocal.encoders.appearance import for_words_alone
from vocal.encoders.build import build_encoder, encoder_key
from vocal.encoders.identity import identity_of
from vocal.encoders.protocol import Encoder
from vocal.params import EncoderParams, Precision, RegionParams
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.loading import loaded_once
from vocal.support.runtime import best_device, limit_kernel_caches

_SHARED_AREA = 0.5  # of the smaller box


@dataclass(frozen=True)
class DetrRegions:
    boxes: Tensor  # the proposals, then the windows
    prepared: PreparedRegions
    windows: Tensor  # (W, 6)
    overlaps: Tensor  # (the box head's boxes, DETR's), 1 where one mostly lies in the other

    @classmethod
    def of(cls, photo: PhotoFeatures, head: Head) -> "DetrRegions":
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


class DetrEngine(PlainEngine):
    """Its networks load when they are first used."""

    threshold = 0.075  # chosen on coco-mini's training photos
    score_floor = 0.0

    def __init__(self, head: Head, precision: Precision) -> None:
        limit_kernel_caches()
        self.encoder_params = EncoderParams(**head.networks["encoder"])
        self.identity = identity_of(self.encoder_params)
        self.centres = head.centres
        self._head, self._precision = head.requires_grad_(False).to(best_device()), precision

    @loaded_once
    def encoder(self) -> Encoder:
        return build_encoder(self.encoder_params, self._precision)

    @loaded_once
    def _proposer(self) -> Proposer:
        own = BoxHead.unpacked(self._head.box_head) if self._head.box_head else None
        return Proposer(RegionParams(**self._head.networks["regions"]), self._precision, own)

    @property
    def key(self) -> str:
        return digest(self._proposer.key, encoder_key(self.encoder_params, self._precision))

    def study(self, classes: Sequence[GivenClass], negatives: Sequence[Example]) -> Lesson:
        examples, nothing = [given.examples for given in classes], super().study(classes, negatives)
        return TemplateLesson(class_templates(examples, self._proposer)) if any(examples) else nothing

    def prepare(self, classifier: Classifier) -> PreparedClassifier:
        return self._head.prepare_classifier(classifier.to(best_device()))

    def look(self, photo: Image.Image, hints: Hints) -> PhotoFeatures:
        encoder = self.encoder if hints.shown else for_words_alone(self.encoder)
        return photo_features(photo, self._proposer, encoder, hints.templates)

    def regions(self, sight: PhotoFeatures) -> DetrRegions:
        return DetrRegions.of(sight, self._head)
