"""The classifier bank: the one artifact between the method and every detector."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.support.errors import VocalError
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "classifier bank", 1


@dataclass(frozen=True)
class Classifier:
    """One vector a class, kept as its two summands. A row of zeros means that a class lacks that part."""

    text: Tensor  # (C, D)
    vision: Tensor  # (C, D)

    @property
    def weights(self) -> Tensor:
        """(C, D), of unit length."""
        return normalize(self.text + self.vision, dim=-1)

    def __getitem__(self, class_ids: list[int]) -> "Classifier":
        return Classifier(self.text[class_ids], self.vision[class_ids])

    def to(self, device: torch.device) -> "Classifier":
        return Classifier(self.text.to(device), self.vision.to(device))

    def equals(self, other: "Classifier") -> bool:
        return self.text.equal(other.text) and self.vision.equal(other.vision)


class InputWeights(TypedDict):
    """(input, weight) pairs of one class. Each list's weights sum to 1."""

    text: list[tuple[str, float]]
    examples: list[tuple[str, float]]


@dataclass(frozen=True)
class Bank:
    encoder: str
    names: list[str]
    classifiers: dict[str, Classifier]
    input_weights: list[InputWeights]  # what alignment gave each input of the multimodal classifier
    alpha: float
    costs: list[float | None]  # Eq. 6 for each class; None without examples

    def require_encoder(self, encoder: str) -> None:
        if encoder != self.encoder:
            raise VocalError(f"the bank was made with the encoder {self.encoder}, not with {encoder}")

    def save(self, path: Path) -> None:
        classifiers = {name: vars(classifier) for name, classifier in self.classifiers.items()}
        save_tensors(path, _KIND, _VERSION, vars(self) | {"classifiers": classifiers})

    @classmethod
    def load(cls, path: Path) -> "Bank":
        content = load_tensors(path, _KIND, _VERSION)
        content["classifiers"] = {name: Classifier(**parts) for name, parts in content["classifiers"].items()}
        return cls(**content)
