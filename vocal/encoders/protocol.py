"""What the rest of VOCAL asks of an encoder."""

from collections.abc import Sequence
from typing import Protocol

from PIL import Image
from torch import Tensor


class PictureNetwork(Protocol):
    """A plain function of a batch. It keeps nothing between calls, so threads can share it."""

    @property
    def key(self) -> str:
        """Changes whenever the output would."""

    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """B pictures -> (B, ...)"""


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

    @property
    def networks(self) -> list[PictureNetwork]:
        """Those that it runs once a photo, for a caller that can run them on a batch beforehand."""

    def embed_regions(self, photo: Image.Image, boxes: Tensor) -> Tensor:
        """(N, 4) -> (N, D)"""

    def embed_augmented(self, photo: Image.Image, boxes: Tensor, count: int, seeds: Sequence[int]) -> Tensor:
        """(N, 4) -> (N, count, D): random views of each box, drawn with its seed."""

    def embed_pictures(self, pictures: Sequence[Image.Image], count: int, seed: int) -> Tensor:
        """N whole pictures -> (N, 1 + count, D): each as it is, then random views. Nothing is cached."""
