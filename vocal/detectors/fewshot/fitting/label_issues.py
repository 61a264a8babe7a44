"""Finding examples that show another class than the one they were given for, or no object.

Alignment compares an example with its own class's words, and so misses a white bishop among white pawns.
Here it is also compared with the nearest other examples of each class. The weights are those of logistic
regressions on planted mistakes, in the tuning datasets and in drawn road signs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.classes import FEWEST_CHECKED

NO_CLASS = -1
_CROP_WEIGHT = 1.45  # crops tell look-alikes apart
_LIKENESS, _WORDS, _OVERLAP = 12.5, 2.8, 11.0
_SHOWN_BIAS, _NAMED_BIAS, _NO_CLASS_BIAS = -2.4, -3.2, -6.0
_SUSPECT, _HALF_TRUSTED, _LEAST_TRUST = 0.5, 1.3, 0.03  # the first two are log odds
_ON_NOTHING = 0.35  # by which its IoU with a proposal is under the usual
_MOST_COMPARED = 20  # examples of a class


@dataclass(frozen=True)
class LabelIssues:
    likelier: Tensor  # (M,): an example's own class, or else the one that it looks like, or `NO_CLASS`
    trust: Tensor  # (M,): 1, and less for a suspect


def joined(regions: Tensor, crops: list[Tensor]) -> Tensor:
    """The examples' features (M, F) and the views (M, ...) of their crops, which are zero for a cut-out."""
    views = (normalize(view) * _CROP_WEIGHT / len(crops) ** 0.5 for view in crops)
    return normalize(torch.cat([normalize(regions), *views], 1))


def label_issues(features: Tensor, logits: Tensor, overlaps: Tensor, classes: Tensor) -> LabelIssues:
    """For examples of these `classes` (M,), with `joined` features (M, F).

    `logits` (M, C) are those of the words, and `overlaps` (M,) the IoU with the nearest proposal.
    """
    proposed = logits.any(1, keepdim=True)
    words = (logits - logits.sum(0) / proposed.sum().clamp(min=1)) * proposed
    odds, unproposed = torch.zeros(len(classes)), _shortfall(overlaps, classes, 0.3)
    for _ in range(2):  # the second time, a suspect casts no doubt on the others
        likeness, shown = _likeness(features, classes, odds <= _HALF_TRUSTED, logits.shape[1])
        own, places = likeness.gather(1, classes[:, None]), classes[:, None]
        unusual = _LIKENESS * _shortfall(own[:, 0], classes, 0.5)
        by_words = _WORDS * (words - words.gather(1, places))
        rivals = torch.where(
            shown,
            _LIKENESS * (likeness - own) + by_words + _SHOWN_BIAS,
            # Of a class without examples, only the words are known.
            (unusual[:, None] + 0.6 * by_words + _NAMED_BIAS).where(
                logits > logits.gather(1, places), -torch.inf
            ),
        ).scatter(1, places, -torch.inf)
        odds, likelier = rivals.max(1)
        # A box that no proposal fits is on no object, whichever class it is least unlike.
        likelier = likelier.where((odds > _SUSPECT) & (unproposed < _ON_NOTHING), NO_CLASS)
        odds = odds.maximum(unusual + _OVERLAP * unproposed + _NO_CLASS_BIAS)
        odds = odds.where(classes.bincount()[classes] >= FEWEST_CHECKED, -torch.inf)
    suspect, trust = odds > _SUSPECT, (2 * (_HALF_TRUSTED - odds)).sigmoid().clamp(min=_LEAST_TRUST)
    return LabelIssues(likelier.where(suspect, classes), trust.where(suspect, 1.0))


def _likeness(features: Tensor, classes: Tensor, trusted: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(M, C): each example's mean cosine to the nearer half of each class. Also which classes have any."""
    result, shown = torch.zeros(len(classes), count), torch.zeros(count, dtype=torch.bool)
    for class_id in classes.unique():
        members = classes == class_id
        others = torch.nonzero(members & trusted if (members & trusted).sum() > 1 else members)[:, 0]
        others = others[:: 1 + (len(others) - 1) // _MOST_COMPARED]
        cosines = features @ features[others].T
        cosines[others, torch.arange(len(others))] = -1
        result[:, class_id] = cosines.topk(max(1, len(others) // 2)).values.mean(1)
        shown[class_id] = True
    return result, shown


def _shortfall(values: Tensor, classes: Tensor, quantile: float) -> Tensor:
    """(M,): by how much each value is under that quantile of its class's."""
    usual = torch.zeros_like(values)
    for class_id in classes.unique():
        usual[classes == class_id] = values[classes == class_id].quantile(quantile, interpolation="higher")
    return usual - values
