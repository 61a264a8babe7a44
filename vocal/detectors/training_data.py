"""All that a detector may train on. The scored boxes are not among it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vocal.bank.bank import Bank
from vocal.bank.embeddings import Embeddings
from vocal.classes import Vocabulary
from vocal.detectors.curriculum import Curriculum
from vocal.params import Params


@dataclass(frozen=True)
class TrainingData:
    """Files, so that a kind reads only those that it needs."""

    vocabulary: Vocabulary
    images: Path
    boxes: Path
    examples: Path
    captions: Path
    mentions: Path
    embedded: Path
    bank: Path
    enriched_bank: Path
    box_head: Path
    regions: Path
    lesson: Path

    @cached_property
    def embeddings(self) -> Embeddings:
        return Embeddings.load(self.embedded)

    def curriculum(self, params: Params, class_ids: list[int]) -> Curriculum:
        banks = Bank.load(self.bank), Bank.load(self.enriched_bank)
        return Curriculum.of(params, *banks, self.vocabulary, self.embeddings, class_ids)
