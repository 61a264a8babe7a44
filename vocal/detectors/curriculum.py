"""Which class vectors a detector trains with, and when."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vocal.bank.bank import Bank, Classifier
from vocal.bank.embeddings import Embeddings
from vocal.classes import Vocabulary
from vocal.params import Params
from vocal.support.cache import digest
from vocal.support.seeds import seed_for

_NAME_SHARE = 0.3  # of the steps, on top of the name's share as one of the words


@dataclass(frozen=True)
class Curriculum:
    encoder: str
    early: Classifier  # for the first half of training
    late: Classifier
    synonyms: Sequence[Tensor] = ()  # (S, D) for each class. If given, each step draws one word a class.
    seed: int = 0

    @classmethod
    def of(
        cls,
        params: Params,
        classifier: str,
        named: Bank,
        enriched: Bank,
        vocabulary: Vocabulary,
        embeddings: Embeddings,
        ids: list[int],
    ) -> "Curriculum":
        """For the classes `ids`."""
        strategy = params.detector.strategy
        early, late = (
            (enriched if strategy in uses_enriched else named).classifiers[classifier][ids]
            for uses_enriched in (("enriched", "anti_curriculum"), ("enriched", "curriculum"))
        )
        if strategy != "sampled":
            return cls(named.encoder, early, late)
        words = [
            torch.stack([embeddings.prompts[word].mean(0) for word in vocabulary[i].enriching_words])
            for i in ids
        ]
        return cls(named.encoder, early, late, [rows[1:] for rows in words], params.training_seed)

    def at(self, step: int, steps: int) -> Classifier:
        classifier = self.early if 2 * step < steps else self.late
        text, rng = classifier.text.clone(), random.Random(seed_for(self.seed, "words", step))
        for row, synonyms in enumerate(self.synonyms):
            drawn = rng.randrange(len(synonyms) + 1)
            if drawn < len(synonyms) and rng.random() >= _NAME_SHARE and text[row].any():
                text[row] = synonyms[drawn]
        return replace(classifier, text=text, examples=None)

    def key(self, steps: int) -> str:
        """For a checkpoint's name. `steps` counts only if it decides when the vectors change."""
        vectors = [self.early.weights, self.late.weights, *self.synonyms]
        return digest(*(rows.numpy().tobytes() for rows in vectors), self.early.equals(self.late) or steps)
