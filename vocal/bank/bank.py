"""The classifier bank: the one artifact between the method and every detector."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.encoders.identity import same_space
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "classifier bank", 1


@dataclass(frozen=True)
class Classifier:
    """One vector a class, kept as its two summands. A row of zeros means that a class lacks that part."""

    text: Tensor  # (C, D)
    vision: Tensor  # (C, D)
    examples: Tensor | None = None  # (C,), how many pictures `vision` is worth; None stands for plenty

    @property
    def weights(self) -> Tensor:
        """(C, D), of unit length."""
        return normalize(self.text + self.vision, dim=-1)

    def __getitem__(self, class_ids: list[int]) -> "Classifier":
        return Classifier(*(part[class_ids] for part in self._parts))

    def to(self, device: torch.device) -> "Classifier":
        return Classifier(*(part.to(device) for part in self._parts))

    def equals(self, other: "Classifier") -> bool:
        return self.text.equal(other.text) and self.vision.equal(other.vision)

    @property
    def _parts(self) -> list[Tensor]:
        return [part for part in (self.text, self.vision, self.examples) if part is not None]


@dataclass(frozen=True)
class Template:
    """How a class's boxed examples look to the network that proposes boxes, and their size in its pixels."""

    pattern: Tensor  # (channels, bins, bins)
    width: float
    height: float
    network: str

    @property
    def key(self) -> str:
        return digest(self.pattern.numpy().tobytes(), self.width, self.height)


def save_templates(path: Path, templates: dict[int, Template]) -> None:
    save_tensors(path, "templates file", 1, {"templates": {i: vars(t) for i, t in templates.items()}})


def load_templates(path: Path) -> dict[int, Template]:
    return {i: Template(**t) for i, t in load_tensors(path, "templates file", 1)["templates"].items()}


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
    templates: dict[int, Template] = field(default_factory=dict)  # by class, for the few that need one

    @property
    def key(self) -> str:
        """Changes whenever the multimodal classifier's detections would."""
        parts = [part.numpy().tobytes() for part in self.classifiers["multimodal"]._parts]
        return digest(self.names, *parts, {i: template.key for i, template in self.templates.items()})

    def require_encoder(self, encoder: str) -> None:
        if not same_space(encoder, self.encoder):
            raise VocalError(f"the bank was made with the encoder {self.encoder}, not with {encoder}")

    def save(self, path: Path) -> None:
        classifiers = {name: vars(classifier) for name, classifier in self.classifiers.items()}
        templates = {class_id: vars(template) for class_id, template in self.templates.items()}
        save_tensors(path, _KIND, _VERSION, vars(self) | {"classifiers": classifiers, "templates": templates})

    @classmethod
    def load(cls, path: Path) -> "Bank":
        content = load_tensors(path, _KIND, _VERSION)
        content["classifiers"] = {name: Classifier(**parts) for name, parts in content["classifiers"].items()}
        content["templates"] = {i: Template(**parts) for i, parts in content["templates"].items()}
        return cls(**content)
