"""A proposal's logit for a class: OWL-ViT's own, the aligned classifier's, and the fitted head's."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import linear, logsigmoid

from vocal.bank.bank import Classifier
from vocal.bank.heads import LinearHeads
from vocal.detectors.cosine.scorer import CosineScorer, PreparedClassifier, PreparedRegions, class_logits
from vocal.detectors.cosine.train import LogScores
from vocal.detectors.fewshot.region_encoder import OBJECTNESS_OFFSET
from vocal.detectors.fewshot.settings import ScoreSettings
from vocal.encoders.owl import query_logits
from vocal.language.common_nouns import common_nouns
from vocal.params import EncoderParams, RegionParams

_FRAME_SHARPNESS = 16  # a box with 0.9 of a photo's area counts as 0.4 of a whole frame
_STARTING_CALIBRATION = (
    (40.0, -40.0, 0.0, 0.0, 2.0),
    (0.0, 0.0, 14.7, -7.0, -1.8),
    (21.0, -14.0, 7.0, -2.1, -0.1),
)


@dataclass(frozen=True)
class Regions:
    encoded: PreparedRegions
    embeddings: Tensor  # (N, D + E + 2)
    objectness: Tensor  # (N, 1), OWL-ViT's logit

    @classmethod
    def of(cls, scorer: CosineScorer, embeddings: Tensor, objectness: Tensor) -> "Regions":
        encoded = scorer.prepare_regions(embeddings[:, : len(scorer.centre)].float(), objectness)
        return cls(encoded, embeddings.float(), objectness.logit(1e-6)[:, None] - OBJECTNESS_OFFSET)


@dataclass(frozen=True)
class ClassWeights:
    aligned: PreparedClassifier
    classifier: Classifier
    settings: ScoreSettings
    broad: Tensor  # the classes that have narrower words
    competing: Tensor  # (C,), False for those that compete for no box

    @classmethod
    def of(
        cls, scorer: CosineScorer, classifier: Classifier, settings: ScoreSettings, aside: Sequence[int] = ()
    ) -> "ClassWeights":
        competing = classifier.text.new_ones(len(classifier.text), dtype=torch.bool)
        competing[list(aside)] = False
        broad = (
            torch.zeros_like(competing)
            if classifier.narrower is None
            else classifier.narrower.flatten(1).any(1)
        )
        return cls(
            scorer.prepare_classifier(classifier), classifier, settings, broad.nonzero()[:, 0], competing
        )


def untrained_scorer(rivals: CosineScorer, encoder: EncoderParams, regions: RegionParams) -> CosineScorer:
    """With the centre, whitening and rivals of a scorer for the same encoder, and none of its training."""
    content = rivals.packed()
    content["state"] |= {
        "reference_words": rivals.reference_words[: len(common_nouns())],
        "starting_calibration": torch.tensor(_STARTING_CALIBRATION),
        "calibration_change": torch.zeros_like(rivals.calibration_change),
        "projection": torch.zeros_like(rivals.projection),
    }
    named = regions.model_copy(update={"model": regions.network})
    networks = {"encoder": encoder.model_dump(mode="json"), "regions": named.model_dump(mode="json")}
    return CosineScorer.unpacked(content | {"networks": networks | {"boxes": "owl"}})


def starting_logits(regions: Regions, weights: ClassWeights) -> Tensor:
    """(N, C), before anything is fitted. Where OWL-ViT does not know a name, any object may be meant."""
    aligned, settings = weights.aligned, weights.settings
    owl, encoded = regions.objectness - settings.any_object_penalty, class_logits(regions.encoded, aligned)
    if weights.classifier.query is not None:
        queried = name_logits(regions, weights)
        has_text, has_examples = aligned.text.any(1), aligned.vision.any(1)
        owl = torch.where(has_text, queried.logaddexp(owl), owl)
        # SigLIP always has a better word than "person", so it may not overrule a sure OWL-ViT by much.
        encoded = torch.where(
            has_text & ~has_examples, encoded.logaddexp(queried - settings.most_dissent), encoded
        )
    return settings.gain * (owl + encoded) + settings.bias


def name_logits(regions: Regions, weights: ClassWeights) -> Tensor:
    """(N, C): OWL-ViT's own, for the class's words or else for any object."""
    classifier = weights.classifier
    if classifier.query is None:
        return regions.objectness.expand(-1, len(weights.aligned.text))
    own = regions.embeddings[:, weights.aligned.vision.shape[1] :]
    queried = query_logits(own, classifier.query)
    if classifier.narrower is not None and len(weights.broad):
        queries = classifier.narrower[weights.broad]
        narrower = query_logits(own, queries.flatten(0, 1)).unflatten(1, queries.shape[:2])
        best = narrower.masked_fill(~queries.any(2), -torch.inf).amax(2)
        queried[:, weights.broad] = queried[:, weights.broad].maximum(best)
    return queried.where(weights.aligned.text.any(1), regions.objectness)


def head_logits(regions: Regions, heads: LinearHeads) -> Tensor:
    """(N, C): what the fitted heads add to the starting logits."""
    return regions.embeddings[:, :-2] @ heads.weights.T + heads.bias


def fitted_logits(regions: Regions, shapes: Tensor, weights: ClassWeights) -> Tensor:
    """(N, C), for regions of these `shapes` (N, 2)."""
    logits = starting_logits(regions, weights)
    whole_frame = (_FRAME_SHARPNESS * shapes[:, :1].clamp(max=0)).exp() * ~weights.aligned.vision.any(1)
    logits = logits - weights.settings.whole_frame_penalty * whole_frame
    if clusters := weights.classifier.clusters:
        end, width = weights.aligned.vision.shape[1], clusters.cluster_weights.shape[1]
        logits = logits + linear(regions.embeddings[:, end - width : end], *clusters)
    if not (heads := weights.classifier.linear):
        return logits
    shaped = shape_logits(shapes[:, None], heads.usual_shape, heads.shape_precision, weights.settings)
    return logits + head_logits(regions, heads) + shaped


def training_scores(scorer: CosineScorer, embeddings: Tensor, objectness: Tensor) -> LogScores:
    regions = Regions.of(scorer, embeddings, objectness)
    return lambda classifier: logsigmoid(
        starting_logits(regions, ClassWeights.of(scorer, classifier, ScoreSettings()))
    )


def shapes_of(boxes: Tensor, side: float | Tensor) -> Tensor:
    """(N, 4) -> (N, 2): the logarithms of size, as a share of `side`, and of the aspect's root."""
    width, height = ((boxes[:, 2:] - boxes[:, :2]).clamp(min=1) / side).log().T
    return torch.stack([width + height, width - height], 1) / 2


def sides_of(shapes: Tensor) -> Tensor:
    """(N, 2) from `shapes_of` -> widths and heights (N, 2), as shares of the root of the photo's area."""
    return torch.stack([shapes.sum(1), shapes[:, 0] - shapes[:, 1]], 1).exp()


def shape_logits(shapes: Tensor, usual: Tensor, precision: Tensor, settings: ScoreSettings) -> Tensor:
    """Three of (..., 2) -> (...). With its heavy tails, an object of another size can still win."""
    distances = ((shapes - usual).square() * precision).sum(-1)
    return -settings.shape_weight * torch.log1p(distances / settings.shape_tails)


def labels_of(scores: Tensor, weights: ClassWeights) -> Tensor:
    """One photo's scores (N, C) -> each box's class (N,).

    Some names score higher than others on all of a photo, and would take every object. So among the classes
    that have no head to correct that, a box goes to the one that it lifts most.
    """
    logits, scored = scores.logit(1e-7), scores > 0  # a template's window has 0 for the other classes
    usual = (logits * scored).sum(0) / scored.sum(0).clamp(min=1)
    competing, heads = weights.competing, weights.classifier.linear
    unfitted = competing & ~heads.weights.any(1) if heads else competing
    lifted = logits - torch.where(unfitted, usual - (usual * unfitted).sum() / unfitted.sum().clamp(min=1), 0)
    return lifted.where(competing, -torch.inf).argmax(1)
