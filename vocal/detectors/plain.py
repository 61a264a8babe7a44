"""The parts of `Engine` that most detectors answer in the same way."""

from collections.abc import Sequence
from typing import Any

from PIL import Image
from torch import Tensor

from vocal.bank.bank import Bank, Classifier
from vocal.bank.embed import Wording
from vocal.bank.lesson import Lesson, TemplateLesson
from vocal.classes import Example, GivenClass
from vocal.detectors.protocol import Hints, Selection
from vocal.support.errors import VocalError


class PlainEngine:
    """It scores each class on its own, against the bank's vectors and nothing else."""

    identity: str  # of the encoder whose banks it understands
    has_masks = False
    released_classifier: Classifier | None = None
    selection = Selection()

    @property
    def wording(self) -> Wording:
        return Wording()

    def require(self, bank: Bank) -> None:
        bank.require_encoder(self.identity)
        if bank.networks:
            raise VocalError(
                f"the bank was made for {bank.networks['regions']['model']}; use it without a checkpoint, "
                "or build it again with this one"
            )

    def study(self, classes: Sequence[GivenClass], negatives: Sequence[Example]) -> Lesson:
        if negatives or any(given.negatives for given in classes):
            raise VocalError("this detector cannot learn from negatives; the default one, on OWL-ViT, can")
        return TemplateLesson()

    def look_ahead(self, photos: Sequence[Image.Image], hints: Hints) -> None:
        pass

    def labels(self, scores: Tensor, classifier: Any) -> Tensor:
        return scores.argmax(1)

    def refined(self, boxes: Tensor, classes: Tensor, classifier: Any, size: tuple[int, int]) -> Tensor:
        return boxes
