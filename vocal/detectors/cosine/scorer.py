"""The scorer of region embeddings against class vectors: a residual projection, and a calibration.

The cosine to the examples has its own weight, since pictures are far closer to each other than to any text.
The constants were chosen for SigLIP and DINOv2 on coco-mini's training photos; checkpoints are trained with
them, so they never change. Words use the first T of an embedding's D dimensions.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize, pad

from vocal.bank.bank import Classifier
from vocal.support.tensor_files import load_tensors, save_tensors

CALIBRATION = Path(__file__).with_name("calibration.pt")
KIND, _VERSION = "frozen detector", 2  # version 1 has DETR's boxes
_TEXT_SHARPNESS, _VISION_SHARPNESS = 35, 20
_NAMING_SHARPNESS, _NAMING_WEIGHT = 100, 0.1
_OBJECTNESS_SLOPE, _OBJECTNESS_OFFSET = 0.38, -1.2
_MISFIT_SLOPE, _MISFIT_MIDPOINT, _MAX_MISFIT = 50, -0.09, 0.6
_PLENTY_OF_EXAMPLES = 6
_SHRINKAGE = 2  # times the mean variance; less whitening overfits the training photos
_MISFIT_ALLOWANCE = 0.08  # a few examples fit even a good word poorly
_SCENE_QUANTILE, _SCENE_PENALTY = 0.1, 3  # chosen on bccd's first 60 photos

# Where training starts: the weights of (text, text rivals, vision, vision rivals, 1) in a class's logit.
_TEXT_ALONE, _EXAMPLES_ALONE, _BOTH = range(3)
_STARTING_CALIBRATION = (
    (45.0, -40.0, 0.0, 0.0, 2.6),
    (0.0, 0.0, 21.0, -10.0, -2.6),
    (30.0, -20.0, 10.0, -3.0, -0.2),
)


@dataclass(frozen=True)
class PreparedClassifier:
    text: Tensor  # (C, T), of unit length or zero
    vision: Tensor  # (C, D), whitened, of unit length or zero
    calibration: Tensor  # (C, 5)


@dataclass(frozen=True)
class PreparedRegions:
    projected: Tensor  # (N, T)
    whitened: Tensor  # (N, D)
    text_rivals: Tensor  # (N, 1), a soft maximum of the cosines to the reference words
    vision_rivals: Tensor  # (N, 1), the same for the base classes' examples
    log_objectness: Tensor  # (N, 1)


def _soft_maximum(cosines: Tensor, sharpness: float) -> Tensor:
    return (sharpness * cosines).logsumexp(1, keepdim=True) / sharpness


class CosineScorer(nn.Module):
    """Scores each class on its own, so that adding a class changes no other's score.

    A bare sigmoid of the cosine loses several points to a softmax, because some regions are close to
    every word. So a region's cosine is measured against its best rivals from lists fixed at training.
    """

    reference_words: Tensor  # (R, T)
    reference_examples: Tensor  # (B, D), whitened
    centre: Tensor  # (D,)
    whitening: Tensor  # (D, D)
    starting_calibration: Tensor  # (3, 5)

    def __init__(self, encoder: str, width: int, text_width: int, words: int, examples: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.networks: dict[str, Any] = {}  # the `encoder` and `regions` parameters behind its features
        self.box_head: dict[str, Any] | None = None  # packed, if one was trained with it
        self.register_buffer("reference_words", torch.zeros(words, text_width))
        self.register_buffer("reference_examples", torch.zeros(examples, width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("starting_calibration", torch.tensor(_STARTING_CALIBRATION))
        self.calibration_change = nn.Parameter(torch.zeros(3, 5))  # as a share of the start, so zeros stay
        self.projection = nn.Parameter(torch.zeros(text_width, text_width))

    @classmethod
    def around(cls, encoder: str, regions: Tensor, words: Tensor, examples: Tensor) -> "CosineScorer":
        """Untrained: whitened on `regions` (N, D), with `words` (R, D) and `examples` (B, D) as rivals."""
        scorer = cls(encoder, words.shape[1], int(words.any(0).sum()), len(words), len(examples))
        sample = regions.float()
        variances, axes = torch.linalg.eigh(sample.T.cov(correction=0).double())
        spread = (variances + _SHRINKAGE * variances.mean() + 1e-12).sqrt()
        scorer.centre.copy_(sample.mean(0))
        scorer.whitening.copy_(axes / spread @ axes.T)
        scorer.reference_words.copy_(scorer.in_words(words))
        scorer.reference_examples.copy_(scorer.whiten(examples))
        return scorer

    @property
    def centres(self) -> tuple[Tensor, Tensor]:
        """The reference words (R, D) and the mean picture (D,), on the CPU."""
        words, centre = self.reference_words.cpu(), self.centre.cpu()
        return pad(words, (0, len(centre) - words.shape[1])), centre

    def whiten(self, embeddings: Tensor) -> Tensor:
        return normalize((embeddings - self.centre) @ self.whitening, dim=-1)

    def in_words(self, embeddings: Tensor) -> Tensor:
        """(..., D) -> (..., T)"""
        return embeddings[..., : len(self.projection)]

    def project(self, embeddings: Tensor) -> Tensor:
        """(N, D) -> (N, T). A region also moves towards the words that fit it, and so their synonyms."""
        words, embeddings = self.reference_words, self.in_words(embeddings)
        moved = (embeddings - self.in_words(self.centre)) @ self.projection
        if self.networks.get("boxes"):  # OWL-ViT reads the words itself
            return embeddings + moved
        named = (_NAMING_SHARPNESS * embeddings @ words.T).softmax(1) @ normalize(words - words.mean(0))
        return embeddings + _NAMING_WEIGHT * named + moved

    def prepare_classifier(self, classifier: Classifier) -> PreparedClassifier:
        text, has_text, has_examples = (
            normalize(self.in_words(classifier.text)),
            classifier.text.any(1),
            classifier.vision.any(1),
        )
        rows = self.starting_calibration * (1 + self.calibration_change)
        lacking = text.new_zeros(len(text), 1)
        if classifier.examples is not None:
            lacking = (1 - classifier.examples[:, None] / _PLENTY_OF_EXAMPLES).clamp(min=0)
        both = rows[_BOTH].lerp(rows[_TEXT_ALONE], lacking)
        both = both.lerp(rows[_EXAMPLES_ALONE], self._misfit(text, classifier.vision, lacking))
        alone = torch.where(has_examples[:, None], rows[_EXAMPLES_ALONE], rows[_TEXT_ALONE])
        calibration = torch.where((has_text & has_examples)[:, None], both, alone)
        return PreparedClassifier(text, self.whiten(classifier.vision) * has_examples[:, None], calibration)

    @torch.no_grad()
    def _misfit(self, text: Tensor, vision: Tensor, lacking: Tensor) -> Tensor:
        """(C, 1): the worse a class's words fit its own examples, the more the examples decide."""
        projected = self.project(normalize(self.in_words(vision)))
        fit = (projected * text).sum(1, keepdim=True) - _soft_maximum(
            projected @ self.reference_words.T, _TEXT_SHARPNESS
        )
        return (
            _MAX_MISFIT * (_MISFIT_SLOPE * (_MISFIT_MIDPOINT - _MISFIT_ALLOWANCE * lacking - fit)).sigmoid()
        )

    def prepare_regions(self, embeddings: Tensor, objectness: Tensor) -> PreparedRegions:
        """(N, D) and (N,)"""
        projected, whitened = self.project(embeddings), self.whiten(embeddings)
        return PreparedRegions(
            projected,
            whitened,
            _soft_maximum(projected @ self.reference_words.T, _TEXT_SHARPNESS),
            _soft_maximum(whitened @ self.reference_examples.T, _VISION_SHARPNESS),
            logsigmoid(_OBJECTNESS_SLOPE * objectness.logit(1e-6) + _OBJECTNESS_OFFSET)[:, None],
        )

    def packed(self, dtype: torch.dtype = torch.float32) -> dict[str, Any]:
        state = {key: value.to("cpu", dtype) for key, value in self.state_dict().items()}
        return {"encoder": self.encoder, "networks": self.networks, "box_head": self.box_head, "state": state}

    @classmethod
    def unpacked(cls, content: dict[str, Any]) -> Self:
        state = content["state"]
        words, text_width = state["reference_words"].shape
        examples, width = state["reference_examples"].shape
        scorer = cls(content["encoder"], width, text_width, words, examples)
        scorer.load_state_dict(state)
        scorer.networks, scorer.box_head = content["networks"], content.get("box_head")
        return scorer.eval()

    def save(self, path: Path, dtype: torch.dtype = torch.float32) -> None:
        save_tensors(path, KIND, _VERSION, self.packed(dtype))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.unpacked(load_tensors(path, KIND, _VERSION))


def class_logits(regions: PreparedRegions, classifier: PreparedClassifier) -> Tensor:
    """(N, C): the logit of P(class | object)."""
    text, text_rivals, vision, vision_rivals, bias = classifier.calibration.T
    return (
        text * (regions.projected @ classifier.text.T)
        + text_rivals * regions.text_rivals
        + vision * (regions.whitened @ classifier.vision.T)
        + vision_rivals * regions.vision_rivals
        + bias
    )


def log_scores(
    regions: PreparedRegions, classifier: PreparedClassifier, unfamiliar: Tensor | None = None
) -> Tensor:
    """(N, C): the logarithm of P(object) P(class | object).

    `unfamiliar` (C,) marks classes whose scenes may be unlike any in training; the regions are then one
    photo's. Under a microscope every region is close to the examples, which tells of the scene alone.
    """
    logits = class_logits(regions, classifier)
    if unfamiliar is not None and unfamiliar.any():
        scene = logits[:, unfamiliar].quantile(_SCENE_QUANTILE, dim=0)
        logits[:, unfamiliar] -= _SCENE_PENALTY * scene.clamp(min=0)
    return logsigmoid(logits) + regions.log_objectness
