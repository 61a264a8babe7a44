"""`frozen` on OWL-ViT as an `Engine`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import clip_boxes_to_image

from vocal.bank.bank import Bank, Classifier
from vocal.bank.embed import Wording
from vocal.classes import Example, GivenClass
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.owl.eyes import Eyes
from vocal.detectors.frozen.owl.head import OwlClassifier, OwlHead, OwlRegions, shapes_of
from vocal.detectors.frozen.owl.lesson import Course, OwlLesson
from vocal.detectors.frozen.owl.study import study
from vocal.detectors.protocol import Hints, Selection
from vocal.encoders.identity import identity_of
from vocal.encoders.protocol import Encoder
from vocal.params import DETR, EncoderParams, Precision, RegionParams
from vocal.support.errors import VocalError


@dataclass(frozen=True)
class ScoredRegions:
    boxes: Tensor  # OWL-ViT's, then the windows
    head: OwlHead
    prepared: OwlRegions
    shapes: Tensor
    windows: Tensor  # (W, 6): the box, the score and the class

    def scores(self, classifier: OwlClassifier) -> Tensor:
        """A window counts for its own class alone, and only where the classifier uses examples."""
        shown = classifier.aligned.vision.any(1)
        own = (self.windows[:, 5:] == torch.arange(len(shown))) & shown
        scores = self.head.logits(self.prepared, self.shapes, classifier).sigmoid()
        return torch.cat([scores, self.windows[:, 4:5] * own])

    def masks(self, rows: Tensor) -> list[str]:
        raise VocalError("the frozen detector has no masks")


class OwlEngine:
    """Only the networks use a GPU: a photo's few hundred boxes are scored as fast where they are cached."""

    threshold = 0.25
    score_floor = 0.0
    has_masks = False
    released_classifier = None
    selection = Selection(same_class_iou=0.4, one_label=True)

    def __init__(self, head: OwlHead, precision: Precision) -> None:
        self._head, self.centres = head.requires_grad_(False), head.centres
        self.encoder_params = EncoderParams(**head.networks["encoder"])
        self._eyes = Eyes(self.encoder_params, RegionParams(**head.networks["regions"]), precision)

    @property
    def key(self) -> str:
        return self._eyes.key

    @property
    def encoder(self) -> Encoder:
        return self._eyes.encoder

    @property
    def wording(self) -> Wording:
        return self._eyes.wording

    def require(self, bank: Bank) -> None:
        bank.require_encoder(identity_of(self.encoder_params))
        made_for = bank.networks["regions"]["model"] if bank.networks else DETR
        if made_for != self._eyes.regions.model:
            raise VocalError(
                f"the bank was made for {made_for}, not for {self._eyes.regions.model}; "
                "use it without a checkpoint or a model, or build it again"
            )

    def study(self, classes: Sequence[GivenClass], negatives: Sequence[Example]) -> OwlLesson:
        return OwlLesson(
            self._head, [Course(list(range(len(classes))), *study(self._eyes, classes, negatives))]
        )

    def prepare(self, classifier: Classifier) -> OwlClassifier:
        return self._head.prepare_classifier(classifier)

    def look(self, photo: Image.Image, hints: Hints) -> PhotoFeatures:
        return self._eyes.look(photo, hints)

    def look_ahead(self, photos: Sequence[Image.Image], hints: Hints) -> None:
        self._eyes.look_ahead(photos, hints)

    def regions(self, sight: PhotoFeatures) -> ScoredRegions:
        prepared = self._head.prepare_regions(sight.embeddings.float(), sight.objectness)
        boxes = torch.cat([sight.boxes, sight.windows[:, :4]])
        return ScoredRegions(boxes, self._head, prepared, shapes_of(sight.boxes, sight.side), sight.windows)

    def labels(self, scores: Tensor, classifier: OwlClassifier) -> Tensor:
        """Some names score higher than others on all of a photo, and would take every object.

        So among the classes that have no head to correct that, a box goes to the one that it lifts most.
        """
        logits, scored = scores.logit(1e-7), scores > 0  # a window has 0 for the other classes
        usual = (logits * scored).sum(0) / scored.sum(0).clamp(min=1)
        unfitted = ~classifier.extras.get("weights", scores.new_zeros(len(usual), 1)).any(1)
        return (logits - torch.where(unfitted, usual - usual[unfitted].mean(), 0)).argmax(1)

    def refined(
        self, boxes: Tensor, classes: Tensor, classifier: OwlClassifier, size: tuple[int, int]
    ) -> Tensor:
        if "margins" not in classifier.extras:
            return boxes
        moves = classifier.extras["margins"][classes] * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
        moved = clip_boxes_to_image(boxes + moves, size[::-1])
        return moved.where((moved[:, 2:] > moved[:, :2]).all(1, keepdim=True), boxes)
