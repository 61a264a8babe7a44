"""Everything that is known about each class, embedded. Later stages need no encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "embeddings file", 1


@dataclass(frozen=True)
class Embeddings:
    """Lists have one entry a class. All vectors have unit length."""

    encoder: str
    names: list[str]
    prompts: dict[str, Tensor]  # a name or synonym -> (P, D), the word in each prompt
    descriptions: list[Tensor]  # (M, D)
    elements: list[Tensor]  # (M, D), the best element of each description
    examples: list[Tensor]  # (K, V, D); view 0 is the box as labelled
    description_texts: list[list[str]]
    element_texts: list[list[str]]
    example_sources: list[list[str]]
    reference: Tensor  # (R, D), the common nouns
    queries: dict[str, Tensor] = field(default_factory=dict)  # a word or element -> (E,), for OWL-ViT

    @property
    def text_centre(self) -> Tensor:
        """(D,). It comes from a fixed list, so that no class moves another."""
        return self.reference.mean(0)

    def save(self, path: Path) -> None:
        save_tensors(path, _KIND, _VERSION, vars(self))

    @classmethod
    def load(cls, path: Path) -> "Embeddings":
        return cls(**load_tensors(path, _KIND, _VERSION))


def save_pool(path: Path, encoder: str, pool: Sequence[Tensor]) -> None:
    """Training instances for the vision classifier: one (N, V, D) tensor a base class."""
    save_tensors(
        path,
        "instance pool",
        _VERSION,
        {"encoder": encoder, "pool": [instances.half() for instances in pool]},
    )


def load_pool(path: Path) -> tuple[str, list[Tensor]]:
    """The encoder's identity, and the pool."""
    content = load_tensors(path, "instance pool", _VERSION)
    return content["encoder"], content["pool"]
