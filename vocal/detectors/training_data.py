"""All that a detector may train on. The scored boxes are not among it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vocal.bank.bank import Bank, Classifier
from vocal.bank.embeddings import Embeddings
from vocal.classes import Vocabulary
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.processes import sent_by, shard, writes_files
from vocal.params import Params
from vocal.support.errors import warn


@dataclass(frozen=True)
class TrainingData:
    """Files, so that a kind reads only those that it needs."""

    vocabulary: Vocabulary
    classifier: str  # the one to train with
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
    support: Path

    @cached_property
    def embeddings(self) -> Embeddings:
        return Embeddings.load(self.embedded)

    def curriculum(self, params: Params, class_ids: list[int]) -> Curriculum:
        banks = Bank.load(self.bank), Bank.load(self.enriched_bank)
        own = Curriculum.of(params, self.classifier, *banks, self.vocabulary, self.embeddings, class_ids)
        return own if shard()[1] == 1 else _first_machines(own)


def _first_machines(own: Curriculum) -> Curriculum:
    """Each machine has built its own bank, and language models and rounding need not agree between them."""
    early, late, synonyms = sent_by(0, (own.early.packed(), own.late.packed(), own.synonyms))
    first = replace(own, early=Classifier.unpacked(early), late=Classifier.unpacked(late), synonyms=synonyms)
    if writes_files() and not first.early.equals(own.early):
        warn(
            "this machine's bank differs from the first machine's, which the detector trains with; "
            "take the figures from the first machine"
        )
    return first
