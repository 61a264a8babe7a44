"""Text classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from vocal.bank.embeddings import Embeddings

Kind = Literal["descriptions", "elements"]


@dataclass(frozen=True)
class TextInputs:
    """What is said about one class: its word first, then its descriptions."""

    vectors: Tensor  # (1 + M, D)
    labels: list[str]

    @property
    def word(self) -> Tensor:
        return self.vectors[0]

    @property
    def described(self) -> Tensor:
        """The paper's classifier (Eq. 2), which leaves the word out if there is anything else."""
        return self.vectors[1:].mean(0) if len(self.vectors) > 1 else self.word

    def prior(self, name_weight: float) -> Tensor:
        """(1 + M,), summing to 1. A heavy name keeps a weak language model from doing harm."""
        others = len(self.vectors) - 1
        shares = [name_weight, *[(1 - name_weight) / others] * others] if others else [1.0]
        return torch.tensor(shares, dtype=torch.float64)

    def mean(self, name_weight: float) -> Tensor:
        return self.prior(name_weight).float() @ self.vectors


def text_inputs(embeddings: Embeddings, class_id: int, words: Sequence[str], kind: Kind | None) -> TextInputs:
    """Several `words` count as one: their mean over all prompts. With `kind` None, nothing else is said."""
    vectors = torch.cat([embeddings.prompts[word] for word in words]).mean(0, keepdim=True)
    labels = [", ".join(words)]
    if kind == "descriptions":
        vectors = torch.cat([vectors, embeddings.descriptions[class_id]])
        labels += embeddings.description_texts[class_id]
    elif kind == "elements":
        vectors = torch.cat([vectors, embeddings.elements[class_id]])
        labels += embeddings.element_texts[class_id]
    return TextInputs(vectors, labels)
