"""The trained part of `frozen`: a residual projection of region embeddings, and a calibration."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize

from vocal.classifiers.bank import Classifier
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "frozen detector", 1
_RANK = 32
_TEXT_SHARPNESS, _VISION_SHARPNESS = 35, 20

# Where training starts: the weights of (text, text rivals, vision, vision rivals, 1) in a class's logit,
# as fitted for SigLIP on coco-mini's training photos.
_STARTING_CALIBRATION = (
    (80.0, -75.0, 0.0, 0.0, 6.0),  # a class with text alone
    (0.0, 0.0, 21.0, -10.0, -2.6),  # with examples alone
    (70.0, -65.0, 5.0, -2.0, 4.5),  # with both
)
_STARTING_OBJECTNESS = (0.38, -1.2)
_STEP_SIZES = (20.0, 20.0, 5.0, 5.0, 1.0)  # text cosines span a tenth of the range of whitened ones


@dataclass(frozen=True)
class PreparedClassifier:
    text: Tensor  # (C, D), of unit length or zero
    vision: Tensor  # (C, D), whitened, of unit length or zero
    calibration: Tensor  # (C, 5)


@dataclass(frozen=True)
class PreparedRegions:
    projected: Tensor  # (N, D)
    whitened: Tensor  # (N, D)
    text_rivals: Tensor  # (N, 1), a soft maximum of the cosines to the reference words
    vision_rivals: Tensor  # (N, 1), the same for the base classes' examples
    log_objectness: Tensor  # (N, 1)


class Head(nn.Module):
    """Scores each class on its own, so that adding a class changes no other's score.

    A bare sigmoid of the cosine loses several points to a softmax, because some regions are close to
    every word. So a region's cosine is measured against its best rivals from lists fixed at training.
    """

    reference_words: Tensor  # (R, D)
    reference_examples: Tensor  # (B, D), whitened
    centre: Tensor  # (D,)
    whitening: Tensor  # (D, D)
    starting_calibration: Tensor  # (3, 5)

    def __init__(self, encoder: str, width: int, words: int, examples: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.register_buffer("reference_words", torch.zeros(words, width))
        self.register_buffer("reference_examples", torch.zeros(examples, width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("starting_calibration", torch.tensor(_STARTING_CALIBRATION))
        self.calibration_change = nn.Parameter(torch.zeros(3, 5))
        self.objectness = nn.Parameter(torch.tensor(_STARTING_OBJECTNESS))
        self.down = nn.Parameter(torch.randn(width, _RANK))
        self.up = nn.Parameter(torch.zeros(_RANK, width))

    @property
    def calibration(self) -> Tensor:
        return self.starting_calibration + self.calibration_change * self.centre.new_tensor(_STEP_SIZES)

    def whiten(self, embeddings: Tensor) -> Tensor:
        return normalize((embeddings - self.centre) @ self.whitening, dim=-1)

    def residual(self, embeddings: Tensor) -> Tensor:
        """(N, D) -> (N, D), what the projection adds."""
        return (embeddings - self.centre) @ self.down @ self.up / len(self.centre)

    def prepare_classifier(self, classifier: Classifier) -> PreparedClassifier:
        has_text, has_examples = classifier.text.any(1), classifier.vision.any(1)
        return PreparedClassifier(
            normalize(classifier.text, dim=-1),
            self.whiten(classifier.vision) * has_examples[:, None],
            self.calibration[has_examples.long() * (1 + has_text.long())],
        )

    def prepare_regions(self, embeddings: Tensor, objectness: Tensor) -> PreparedRegions:
        """(N, D) and (N,)"""

        def soft_maximum(cosines: Tensor, sharpness: float) -> Tensor:
            return (sharpness * cosines).logsumexp(1, keepdim=True) / sharpness

        projected, whitened = (
            normalize(embeddings + self.residual(embeddings), dim=-1),
            self.whiten(embeddings),
        )
        slope, offset = self.objectness
        return PreparedRegions(
            projected,
            whitened,
            soft_maximum(projected @ self.reference_words.T, _TEXT_SHARPNESS),
            soft_maximum(whitened @ self.reference_examples.T, _VISION_SHARPNESS),
            logsigmoid(slope * objectness.logit(1e-6) + offset)[:, None],
        )

    def save(self, path: Path) -> None:
        state = {key: value.cpu() for key, value in self.state_dict().items()}
        save_tensors(path, _KIND, _VERSION, {"encoder": self.encoder, "state": state})

    @classmethod
    def load(cls, path: Path) -> "Head":
        content = load_tensors(path, _KIND, _VERSION)
        state = content["state"]
        words, width = state["reference_words"].shape
        head = cls(content["encoder"], width, words, len(state["reference_examples"]))
        head.load_state_dict(state)
        return head.eval()


def log_scores(regions: PreparedRegions, classifier: PreparedClassifier) -> Tensor:
    """(N, C): the logarithm of P(object) P(class | object)."""
    text, text_rivals, vision, vision_rivals, bias = classifier.calibration.T
    logits = (
        text * (regions.projected @ classifier.text.T)
        + text_rivals * regions.text_rivals
        + vision * (regions.whitened @ classifier.vision.T)
        + vision_rivals * regions.vision_rivals
        + bias
    )
    return logsigmoid(logits) + regions.log_objectness
