"""A box's logit for a class: OWL-ViT's own, the aligned classifier's, and the fitted head's.

docs/method.md gives the reason for each term. The constants were chosen on training photos. A region's
embedding is the encoder's (D), then OWL-ViT's (E) with its shift and scale.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from vocal.bank.bank import Classifier
from vocal.detectors.frozen.head import Head, PreparedClassifier, PreparedRegions, class_logits
from vocal.encoders.owl import query_logits
from vocal.language.common_nouns import common_nouns
from vocal.params import EncoderParams, RegionParams

GAIN = 0.55  # the sum of two networks' logits is overconfident
OBJECTNESS_OFFSET = 4.0  # from OWL-ViT's logit for "an object" to that of a probability
_ANY_OBJECT_PENALTY, _MOST_DISSENT = 1.0, 2.0
_BIAS = 1.2  # by names, an absent class then gets a box in about one everyday photo in a hundred
_SHAPE_WEIGHT, _SHAPE_TAILS = 1.5, 6.0
_STARTING_CALIBRATION = (
    (40.0, -40.0, 0.0, 0.0, 2.0),
    (0.0, 0.0, 14.7, -7.0, -1.8),
    (21.0, -14.0, 7.0, -2.1, -0.1),
)


@dataclass(frozen=True)
class OwlRegions:
    encoded: PreparedRegions
    embeddings: Tensor  # (N, D + E + 2)
    objectness: Tensor  # (N, 1), OWL-ViT's logit


@dataclass(frozen=True)
class OwlClassifier:
    aligned: PreparedClassifier
    extras: dict[str, Tensor]  # `query`, and once fitted the keys of `fit.Fitted`


def shapes_of(boxes: Tensor, side: float | Tensor) -> Tensor:
    """(N, 4) -> (N, 2): the logarithms of size, as a share of `side`, and of the aspect's root."""
    width, height = ((boxes[:, 2:] - boxes[:, :2]).clamp(min=1) / side).log().T
    return torch.stack([width + height, width - height], 1) / 2


def shape_logits(shapes: Tensor, usual: Tensor, precision: Tensor) -> Tensor:
    """(N, 2), (C, 2) and (C, 2) -> (N, C). With its heavy tails, an object of another size can still win."""
    distances = ((shapes[:, None] - usual).square() * precision).sum(2)
    return -_SHAPE_WEIGHT * torch.log1p(distances / _SHAPE_TAILS)


class OwlHead(Head):
    BOXES = "owl"
    naming_weight = 0.0

    @classmethod
    def untrained(cls, rivals: Head, encoder: EncoderParams, regions: RegionParams) -> "OwlHead":
        """With the centre, whitening and rivals of a head for the same encoder, and none of its training."""
        content = rivals.packed()
        content["state"] |= {
            "reference_words": rivals.reference_words[: len(common_nouns())],
            "starting_calibration": torch.tensor(_STARTING_CALIBRATION),
            "calibration_change": torch.zeros_like(rivals.calibration_change),
            "projection": torch.zeros_like(rivals.projection),
        }
        named = regions.model_copy(update={"model": regions.network})
        networks = {"encoder": encoder.model_dump(mode="json"), "regions": named.model_dump(mode="json")}
        return cls.unpacked(content | {"networks": networks | {"boxes": cls.BOXES}})

    def prepare_classifier(self, classifier: Classifier) -> Any:
        return OwlClassifier(super().prepare_classifier(classifier), classifier.extras)

    def prepare_regions(self, embeddings: Tensor, objectness: Tensor) -> Any:
        encoded = super().prepare_regions(embeddings[:, : len(self.centre)], objectness)
        return OwlRegions(encoded, embeddings, objectness.logit(1e-6)[:, None] - OBJECTNESS_OFFSET)

    def starting_logits(self, regions: OwlRegions, classifier: OwlClassifier) -> Tensor:
        """(N, C), before anything is fitted. Where OWL-ViT does not know a name, any object may be meant."""
        seen = regions.objectness - _ANY_OBJECT_PENALTY
        encoded = class_logits(regions.encoded, classifier.aligned)
        if "query" in classifier.extras:
            asked = query_logits(regions.embeddings[:, len(self.centre) :], classifier.extras["query"])
            said, shown = classifier.aligned.text.any(1), classifier.aligned.vision.any(1)
            seen = torch.where(said, asked.logaddexp(seen), seen)
            # SigLIP always has a better word than "person", so it may not overrule a sure OWL-ViT by much.
            encoded = torch.where(said & ~shown, encoded.logaddexp(asked - _MOST_DISSENT), encoded)
        return GAIN * (seen + encoded) + _BIAS

    def logits(self, regions: OwlRegions, shapes: Tensor, classifier: OwlClassifier) -> Tensor:
        """(N, C), for regions of these `shapes` (N, 2)."""
        logits, fitted = self.starting_logits(regions, classifier), classifier.extras
        if "weights" not in fitted:
            return logits
        shaped = shape_logits(shapes, fitted["usual_shape"], fitted["shape_precision"])
        return logits + regions.embeddings[:, :-2] @ fitted["weights"].T + fitted["bias"] + shaped

    def log_scores(self, regions: OwlRegions, classifier: OwlClassifier) -> Tensor:
        return logsigmoid(self.starting_logits(regions, classifier))
