"""What the default detector fits for each class, beside its aligned vector.

Every tensor has a row a class, which is zero where the class has no such head. A is DINOv2's width.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from torch import Tensor


class LinearHeads(NamedTuple):
    """A logistic regression on a proposal's embedding, and a prior on its shape."""

    weights: Tensor  # (C, D + E)
    bias: Tensor  # (C,)
    usual_shape: Tensor  # (C, 2)
    shape_precision: Tensor  # (C, 2), zero without a boxed example
    margins: Tensor  # (C, 4): from a proposal to the box that the user would draw, in its sides


class ClusterHeads(NamedTuple):
    """For the classes without examples, from unlabelled photos."""

    cluster_weights: Tensor  # (C, A)
    cluster_bias: Tensor  # (C,)


class DenseHeads(NamedTuple):
    """For the classes with boxed examples: a classifier of DINOv2's tokens, and a filter for windows.

    A window has F features: K channels of the fine map in each of its bins.
    """

    token_mean: Tensor  # (C, 2 A)
    token_weights: Tensor  # (C, 2 A)
    exemplars: Tensor  # (C, X, A), of unit length
    fine_basis: Tensor  # (C, FINE_WIDTH, K + 1): the K channels, then the examples' texture
    window_weights: Tensor  # (C, F, 5): a window's overlap with an object, then its offsets
    window_bias: Tensor  # (C, 5)
    pattern: Tensor  # (C, F), the examples' mean window
    agreement: Tensor  # (C,), a held-out example's cosine to it
    anchors: Tensor  # (C, anchors, 2), the windows' shapes
    proposed: Tensor  # (C,), the mean IoU of the examples with their nearest proposals
    named: Tensor  # (C,), OWL-ViT's mean logit for the name on those
    shape_spread: Tensor  # (C, 2)
    facts: Tensor  # (C, 9), which tell the rescorer how far to trust each source
    dense_examples: Tensor  # (C,), how many it was fitted on
    searched: Tensor  # (C,), 1 if it slides windows


class CropHeads(NamedTuple):
    """Ridge regressions on a box's crop. The last row of each is the bias."""

    crop_weights: Tensor  # (C, views + 1), for the overlap with an object of the class
    crop_moves: Tensor  # (C, map + 1, 4), for the offsets to that object
    crop_usual: Tensor  # (C,), the first one's output on a held-out example


Heads = TypeVar("Heads", LinearHeads, ClusterHeads, DenseHeads, CropHeads)


def mapped(heads: Heads, change: Callable[[Tensor], Tensor]) -> Heads:
    return type(heads)(*map(change, heads))


def with_rows(heads: Heads | None, count: int, class_ids: list[int], rows: Heads) -> Heads:
    """A copy of the heads of `count` classes, in which some have these rows."""
    result = (
        mapped(heads, Tensor.clone) if heads else mapped(rows, lambda p: p.new_zeros(count, *p.shape[1:]))
    )
    for part, new in zip(result, rows, strict=True):
        part[class_ids] = new
    return result


def stored_in(tensors: dict[str, Tensor], kind: type[Heads]) -> Heads | None:
    return kind._make(tensors[name] for name in kind._fields) if kind._fields[0] in tensors else None
