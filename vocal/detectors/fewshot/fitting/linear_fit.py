"""One logistic regression a class, which starts from the aligned classifier's score."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import softplus

from vocal.bank.bank import Classifier
from vocal.bank.heads import LinearHeads
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.fitting.samples import ALL_CLASSES, Samples
from vocal.detectors.fewshot.scoring import (
    ClassWeights,
    Regions,
    fitted_logits,
    name_logits,
    shape_logits,
    starting_logits,
)
from vocal.detectors.fewshot.settings import Settings
from vocal.encoders.cached import cached_tensor
from vocal.support.cache import code_digest, digest

_OWL_WEIGHT, _APPEARANCE_WEIGHT = 1.2, 1.0  # beside the encoder's 1
_PENALTY, _STEPS = 0.008, 40
_OTHER_OBJECT_IOU = 0.4
# Each group's total weight, beside the examples' 1. The rest of a photo may hold unmarked objects of the
# class, so it counts as one group however large it is.
_REST, _OTHER_CLASSES, _NEAR_MISSES, _NEGATIVES, _FOREIGN = 1.0, 1.0, 1.0, 1.0, 0.3
_REFUSED = 0.6
_LIKELY_LOGIT = -1.0  # a foreign box that starts above it may well show the class
_LONE_EXAMPLE_LIFT, _USUAL_EXAMPLES = 1.25, 5
_SHAPE_SPREAD, _LEAST_SHAPE_VARIANCE = (0.35, 0.175), 0.01
_CLASSES_PER_BATCH = 64


class Fitter:
    def __init__(self, samples: Samples, scorer: CosineScorer, settings: Settings) -> None:
        self.samples, self._scorer, self._settings = samples, scorer, settings
        self._width, self._appearance = len(scorer.centre), samples.whitening.shape[1]

    @cached_property
    def regions(self) -> Regions:
        return Regions.of(self._scorer, self.samples.embeddings, self.samples.objectness)

    @cached_property
    def _scaling(self) -> tuple[Tensor, Tensor]:
        """The mean (D + E,) of the boxes, and the whitening (A, A) that gives DINOv2's part its weight."""
        raw, (mean, axes) = self.regions.embeddings[:, :-2], self.samples.whitening.tensor_split([1])
        own = raw[~self.samples.foreign]
        length = ((own[:, self._width - self._appearance : self._width] - mean) @ axes).norm(dim=1).mean()
        return own.mean(0), axes * _APPEARANCE_WEIGHT / length.clamp(min=1e-6)

    def _scaled(self, rows: Tensor, axes: Tensor) -> Tensor:
        paired, appearance, owl = rows.tensor_split([self._width - self._appearance, self._width], 1)
        return torch.cat([paired, appearance @ axes, _OWL_WEIGHT * owl], 1)

    @cached_property
    def features(self) -> Tensor:
        """(N, D + E), centred. They are linear in the embeddings, so a head needs no whitening to detect."""
        mean, axes = self._scaling
        return self._scaled(self.regions.embeddings[:, :-2] - mean, axes)

    def starting_logits(self, classifier: Classifier) -> Tensor:
        return starting_logits(self.regions, ClassWeights.of(self._scorer, classifier, self._settings.score))

    def name_logits(self, classifier: Classifier) -> Tensor:
        return name_logits(self.regions, ClassWeights.of(self._scorer, classifier, self._settings.score))

    def fit(self, classifier: Classifier, trust: Tensor) -> LinearHeads:
        """`trust` (M,) is how far each example counts, from 0 to 1."""
        count, (mean, axes) = len(classifier.text), self._scaling
        members = (self.samples.classes[:, None] == torch.arange(count)) * trust[:, None]
        usual, precision, margins = _geometry(self.samples, members)
        weights, bias = torch.zeros(count, len(mean)), torch.zeros(count)
        barred = self.samples.negatives[:, 1]
        fitted = members.any(0) | torch.isin(torch.arange(count), barred) | (barred == ALL_CLASSES).any()
        headed = (classifier.linear.weights if classifier.linear else weights).any(1)
        fitted |= headed  # the new classes' examples are negatives to those of a stored bank
        for ids in torch.nonzero(fitted)[:, 0].split(_CLASSES_PER_BATCH) if fitted.any() else ():
            prepared = ClassWeights.of(self._scorer, classifier[ids.tolist()], self._settings.score)
            start = starting_logits(self.regions, prepared)
            if headed.any():  # without new examples, a stored head is corrected and not fitted anew
                stored = fitted_logits(self.regions, self.samples.shapes, prepared)
                start = start.where(members[:, ids].any(0), stored)
            wanted, unwanted = self._targets(ids, start, trust, members[:, ids])
            offsets = start + shape_logits(
                self.samples.shapes[:, None], usual[ids], precision[ids], self._settings.score
            )
            found = self._regressed(*(part.T.contiguous() for part in (offsets, wanted, unwanted)))
            weights[ids], bias[ids] = self._scaled(found[:, :-1], axes.T), found[:, -1]
        shown = members.sum(0)
        # The fewer the examples, the lower a head scores the objects that it has not seen.
        lift = _LONE_EXAMPLE_LIFT * (1 / shown.clamp(min=1) - 1 / _USUAL_EXAMPLES) * (shown > 0)
        bias += lift - weights @ mean
        return LinearHeads(weights, bias, usual, precision, margins)

    @cached_property
    def _columns(self) -> tuple[Tensor, str]:
        """The features (F, N), and their key."""
        key = digest(code_digest(__file__), self.features.numpy().tobytes())
        return self.features.T.contiguous(), key

    def _regressed(self, *given: Tensor) -> Tensor:
        """Cached, since half of an experiment's classifiers do not depend on alpha."""
        features, key = self._columns
        key = digest(key, *(part.numpy().tobytes() for part in given))
        return cached_tensor(key, lambda: _regression(features, *given))

    def _targets(self, ids: Tensor, start: Tensor, trust: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """The weights (N, B) with which each box should score 1, and 0, for the classes `ids` (B,)."""
        samples, (rows, examples) = self.samples, self.samples.pairs.T
        of_class = samples.classes[examples, None] == ids
        shown = torch.zeros_like(start).index_add_(0, rows, samples.shares[:, None] * members[examples])
        others = torch.zeros_like(start).index_add_(
            0, rows, (samples.shares * trust[examples])[:, None] * ~of_class
        )
        nearest = torch.zeros_like(start).scatter_reduce_(
            0, rows[:, None].expand_as(of_class), samples.overlaps[:, None] * of_class, "amax"
        )
        boxes, classes, boxed = samples.negatives.T
        hits = (classes[:, None] == ids) | (classes[:, None] == ALL_CLASSES)
        refused, empty = (
            torch.zeros_like(start).index_add_(0, boxes, (hits & (boxed[:, None] == kind)).float()) > 0
            for kind in (1, 0)
        )
        apart = (nearest < _OTHER_OBJECT_IOU) & (shown == 0)
        rest, foreign = apart & ~samples.foreign[:, None], samples.foreign[:, None] & (start < _LIKELY_LOGIT)
        # Among the boxes of a whole photo, those that start high are the ones meant.
        denied = _NEGATIVES * _shares(empty * apart * start.sigmoid()) + _OTHER_CLASSES * _shares(
            others * apart
        )
        alone = ~shown.any(0)
        # Refused boxes are the hardest, often near misses, and would outweigh the first few examples.
        firmness = _REFUSED * (members.sum(0) / _USUAL_EXAMPLES).clamp(max=1)
        denied += firmness.where(~alone, _NEGATIVES) * _shares(refused * apart * start.sigmoid())
        unwanted = (
            _REST * _shares(rest) + _NEAR_MISSES * _shares(rest & (nearest > 0)) + _FOREIGN * _shares(foreign)
        )
        # A class with negatives and no example should keep its starting score on every other box.
        anchors = _shares(~(refused | empty) * start.sigmoid()) * 4
        wanted = torch.where(alone, anchors * start.sigmoid(), _shares(shown))
        return wanted, denied + torch.where(alone, anchors * (-start).sigmoid(), unwanted)


def continued(old: LinearHeads, new: LinearHeads, counts: Tensor, totals: Tensor | None) -> LinearHeads:
    """A stored bank's heads, moved towards those fitted on `counts` (C,) new examples, of `totals` in all.

    The earlier examples are gone, but heads are linear, so a mean of two serves both sets.
    """
    earlier = ((counts if totals is None else totals) - counts).clamp(min=0).sqrt()
    share = (counts.sqrt() / (counts.sqrt() + earlier).clamp(min=1e-6))[:, None]
    sized, was_sized = (heads.shape_precision.any(1, keepdim=True) for heads in (new, old))
    shape_share = share.where(was_sized, 1.0) * sized
    kept, added = 1 - share, share.where(share > 0, 1.0)
    return LinearHeads(
        kept * old.weights + added * new.weights,
        kept[:, 0] * old.bias + added[:, 0] * new.bias,
        old.usual_shape.lerp(new.usual_shape, shape_share),
        old.shape_precision.lerp(new.shape_precision, shape_share),
        old.margins.lerp(new.margins, shape_share),
    )


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(0).clamp(min=1e-9)


def _regression(features: Tensor, offsets: Tensor, wanted: Tensor, unwanted: Tensor) -> Tensor:
    """Weights (B, F + 1), the bias last, that minimise the logistic loss plus `_PENALTY` |weights|^2.

    `features` are (F, N) and the rest (B, N): with few classes, that layout halves the time of the products.
    """
    total = wanted + unwanted
    weights, bias = features.new_zeros(len(offsets), len(features)), offsets.new_zeros(len(offsets), 1)
    for _ in range(8):  # the best bias alone, so that the few steps below go to the weights
        chance = (offsets + bias).sigmoid()
        slope, curvature = (total * chance - wanted).sum(1), (total * chance * (1 - chance)).sum(1)
        bias -= (slope / curvature.clamp(min=1e-6)).clamp(-2, 2)[:, None]
    change, pace = torch.zeros_like(bias), 0.3  # the bias is far stiffer than the weights
    optimiser = torch.optim.LBFGS([weights, change], max_iter=_STEPS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        logits = weights @ features + offsets + bias + pace * change
        errors = total * logits.sigmoid() - wanted
        weights.grad = errors @ features.T + 2 * _PENALTY * weights
        change.grad = pace * errors.sum(1, keepdim=True)
        return (total * softplus(logits) - wanted * logits).sum() + _PENALTY * weights.square().sum()

    optimiser.step(loss)
    return torch.cat([weights, bias + pace * change], 1)


def _geometry(samples: Samples, members: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's usual shape among OWL-ViT's boxes, its precision, and the margins that the user draws.

    With few examples, spread and margins lean on those of all classes together.
    """
    measured = members * samples.margins[:, :1].isfinite()
    sums, counts = measured.T @ samples.margins.nan_to_num(), measured.sum(0)[:, None]
    margins = (sums + 3 * sums.sum(0) / (counts.sum() + 1)) / (counts + 3) * (counts > 0)

    boxed, shapes = members * samples.example_shapes[:, :1].isfinite(), samples.example_shapes.nan_to_num()
    counts = boxed.sum(0)[:, None]
    usual = boxed.T @ shapes / counts.clamp(min=1e-6)
    squares, freedom = boxed.T @ shapes.square() - counts * usual.square(), (counts - 1).clamp(min=0)
    pooled = (squares.sum(0) + 2 * torch.tensor(_SHAPE_SPREAD) ** 2) / (freedom.sum() + 2)
    variance = ((squares + 3 * pooled) / (freedom + 3) + _LEAST_SHAPE_VARIANCE) * (
        1 + 1 / counts.clamp(min=1)
    )
    wider, taller = (1 + margins[:, 2:] - margins[:, :2]).clamp(min=0.1).log().T
    return usual - torch.stack([wider + taller, wider - taller], 1) / 2, (counts > 0) / variance, margins
