"""A rare word's query, moved towards that of the common noun that means nearly the same.

OWL-ViT knows "backpack" far better than "knapsack", while SigLIP's text tower knows that they are alike.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.language.common_nouns import common_nouns

_COSINES = 0.6, 0.67  # over which the share rises. At the first, "cheetah" would move to "giraffe".
_SHARE = 0.45  # under a half, so that two kinds of one thing stay apart


def moved_queries(
    words: Tensor, queries: Tensor, nouns: Tensor, embed: Callable[[Sequence[str]], Tensor]
) -> Tensor:
    """The words' `queries` (N, E) again. `words` (N, D) and the common `nouns` (R, D) are the encoder's."""
    centre, (start, end) = nouns.mean(0), _COSINES
    cosines, nearest = (normalize(words - centre) @ normalize(nouns - centre).T).max(1)
    rows, listed = torch.nonzero(cosines > start)[:, 0], common_nouns()
    if not len(rows):
        return queries
    shares = _SHARE * ((cosines[rows, None] - start) / (end - start)).clamp(max=1)
    targets = embed([listed[index] for index in nearest[rows].tolist()])
    return queries.index_copy(0, rows, normalize(queries[rows].lerp(targets, shares)))
