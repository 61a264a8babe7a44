"""The proposals that heads are fitted on, and how each is matched to the examples and negatives."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from vocal.bank.overlaps import Overlaps
from vocal.detectors.fewshot.fitting.dense_fit import BoxedExample

SAME_OBJECT_IOU = 0.5
ALL_CLASSES = -1


@dataclass(frozen=True)
class Samples:
    """N boxes, M examples in the order of their classes, and K pairs of a box and an example that overlap."""

    embeddings: Tensor  # (N, D + E + 2), in half precision
    objectness: Tensor  # (N,)
    shapes: Tensor  # (N, 2)
    foreign: Tensor  # (N,), True for the shipped background, which is from no photo of the user's
    classes: Tensor  # (M,)
    example_shapes: Tensor  # (M, 2); NaN for a cut-out, which has no size
    margins: Tensor  # (M, 4): from OWL-ViT's box to the user's, in its sides; NaN where either is missing
    best_overlaps: Tensor  # (M,): each example's best IoU with a box
    pairs: Tensor  # (K, 2): the box and the example
    overlaps: Tensor  # (K,), the IoU
    shares: Tensor  # (K,): how far the box stands for the example. An example's sum to 1, or it has none.
    negatives: Tensor  # (L, 3): a box, the class that it does not show or `ALL_CLASSES`, and 1 if boxed
    tokens: Tensor  # (T, 2 A): a draw of DINOv2's tokens in these photos
    whitening: Tensor  # (1 + A, A): the mean and axes of DINOv2's tokens in these photos

    def by_example(self, values: Tensor) -> Tensor:
        """(N, F) -> (M, F): the mean over the boxes that stand for each example."""
        (rows, examples), shares = self.pairs[self.shares > 0].T, self.shares[self.shares > 0]
        result = torch.zeros(len(self.classes), values.shape[1])
        return result.index_add_(0, examples, shares[:, None] * values[rows])


@dataclass(frozen=True)
class TrainingSet:
    """All that a support set gives a bank besides alignment. It depends on no classifier."""

    samples: Samples | None  # None without examples and negatives
    tiles: int
    usual_photo: tuple[int, int] | None
    boxed: dict[int, BoxedExample] = field(default_factory=dict)  # by their place among the M examples
    refused: list[tuple[int, dict[str, Tensor]]] = field(default_factory=list)  # boxed negatives, by class
    overlaps: Overlaps = field(default_factory=list)
