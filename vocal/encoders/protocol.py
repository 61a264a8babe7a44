"""What the rest of VOCAL asks of an encoder."""

from collections.abc import Sequence
from typing import Protocol

from PIL import Image
from torch import Tensor

Tokens = dict[str, Tensor]  # by network: a photo's feature map (G * G, width), in half precision


class TextEncoder(Protocol):
    """Embeddings are float32, of unit length and on the CPU."""

    @property
    def identity(self) -> str:
        """Names the embedding space. Vectors from encoders with different identities do not mix."""

    @property
    def width(self) -> int:
        """D, the length of an embedding."""

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """N texts -> (N, D). Long texts are truncated."""


class Encoder(TextEncoder, Protocol):
    """Boxes are (x1, y1, x2, y2) in pixels. A second network may add a unit vector that texts lack."""

    def encode(self, photos: Sequence[Image.Image], appearance: bool = True) -> list[Tokens]:
        """The passes that serve all of a photo's boxes. Without `appearance`, that vector will be zero."""

    def embed_regions(self, photo: Image.Image, boxes: Tensor, tokens: Tokens) -> Tensor:
        """(N, 4) -> (N, D)"""

    def embed_augmented(
        self, photo: Image.Image, boxes: Tensor, tokens: Tokens, count: int, seeds: Sequence[int]
    ) -> Tensor:
        """(N, 4) -> (N, count, D): random views of each box, drawn with its seed."""

    def embed_pictures(self, pictures: Sequence[Image.Image], count: int, seed: int) -> Tensor:
        """N whole pictures -> (N, 1 + count, D): each as it is, then random views. Nothing is cached."""
