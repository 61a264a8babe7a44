"""What the predictor asks of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from vocal.bank.bank import Bank, Classifier, Template
from vocal.bank.build import EmbeddingSpace
from vocal.bank.embed import embed_example
from vocal.bank.extend import FitHeads, bank_of
from vocal.bank.name_rules import NameRules
from vocal.bank.overlaps import Overlaps
from vocal.bank.support_set import PhotoEncoder, encode_support
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo, Size
from vocal.params import Section
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime


@dataclass(frozen=True)
class SearchPlan:
    """All that feature extraction takes from a bank. Banks with equal plans share a photo's features."""

    appearance: bool = True  # whether DINOv2 runs; names alone do not need it
    tiles: int = 1  # along each side
    settings: Any = None  # the detector's own, with a stable `repr`
    templates: dict[int, Template] = field(default_factory=dict)  # those that need the network's own maps

    @property
    def key(self) -> str:
        templates = {class_id: template.key for class_id, template in self.templates.items()}
        return digest(self.appearance, self.tiles, self.settings, templates)


class Classes(Protocol):
    """What selection knows of a bank or of a trained detector."""

    @property
    def names(self) -> list[str]: ...
    @property
    def overlaps(self) -> Overlaps: ...
    @property
    def name_rules(self) -> NameRules: ...


class Nesting(Section):
    """The factors on a box's score where it and a better one of its class are nested. IoU misses that."""

    share: float = 0.75  # of the inner box's area
    inner: float = 0.3
    outer: float = 0.4
    small: float = 0.06  # of the outer box's area. Such a box is often an object in front, and not a part.
    inner_if_small: float = 0.7
    exclusive: float = 0.2  # for the worse of two nested boxes whose classes never overlap


@dataclass(frozen=True)
class Head:
    """A bank in the form that a model predicts with."""

    weights: Any  # for `Model.predict` alone
    plan: SearchPlan
    nms_iou: float = 0.5  # within a class
    object_iou: float = 0.7  # across classes, where an object gets one label
    traceable: Callable[[Size], nn.Module] | None = None  # all of detection as a function of the pixels
    nesting: Nesting | None = None
    overlaps: Tensor | None = None  # (C, C): 1 if two classes may overlap, -1 if they never do, or else 0
    exclusive_iou: float = 0.6  # `object_iou` for the latter
    name_rules: NameRules = field(default_factory=NameRules)

    def with_rules_of(self, bank: Classes) -> "Head":
        overlaps = None
        if bank.overlaps or bank.name_rules.conditions:
            overlaps = torch.zeros(len(bank.names), len(bank.names), dtype=torch.int8)
            for a, b, may in bank.overlaps:
                overlaps[a, b] = overlaps[b, a] = 1 if may else -1
            for phrased in bank.name_rules.conditions:
                overlaps[phrased] = overlaps[:, phrased] = 1
        return replace(self, overlaps=overlaps, name_rules=bank.name_rules)

    def same_object_iou(self, these: Tensor, those: Tensor) -> Tensor:
        """Classes (N,) and (M,) -> (N, M): the IoU above which their boxes are one object under two names."""
        if self.overlaps is None:
            return torch.full((these.shape[0], those.shape[0]), self.object_iou)
        return torch.tensor([self.exclusive_iou, self.object_iou, 1.0])[
            self.overlaps[these][:, those].long() + 1
        ]


@dataclass(frozen=True)
class Instances:
    """One photo's scored proposals, before the threshold and suppression."""

    boxes: Tensor  # (N, 4) as (x1, y1, x2, y2) in the photo's pixels
    scores: Tensor  # (N, C) in [0, 1]
    labels: Tensor | None = None  # (N,): each box's class, if an object gets one label
    margins: Tensor | None = None  # (C, 4): added to a class's final boxes, in their widths and heights
    masks: Callable[[Tensor], list[str]] | None = None  # COCO's compressed run lengths of some rows


@dataclass(frozen=True)
class ModelInfo:
    runtime: Runtime
    identity: str  # of the encoder whose banks it understands
    space: Callable[[], EmbeddingSpace]  # loads that encoder
    key: Callable[[], str]  # changes whenever the features would
    features: type | None = None  # their dataclass, if they are plain tensors that a cache can hold
    threshold: float = 0.5  # for a bank that states none
    score_floor: float = 0.0  # lower scores are not worth evaluating
    learns_from_negatives: bool = False
    has_masks: bool = False
    released_classifier: Classifier | None = None  # LVIS's, in a checkpoint of Detic or MM-OVOD


Features = TypeVar("Features")
Extract = Callable[[Sequence[Photo], SearchPlan], list[Any]]  # `extract_features`, perhaps behind a cache


class Model(ABC, Generic[Features]):
    """It holds no vocabulary and nothing of any photo, so detectors and threads can share it.

    The defaults suit a model that scores regions against the bank's vectors and nothing else.
    """

    info: ModelInfo

    @abstractmethod
    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[Features]:
        """The costly step, for a batch."""

    @abstractmethod
    def predict(self, features: Features, head: Head, photo: Photo) -> Instances:
        """The cheap step. The photo is decoded only if its `image` is read."""

    def fit(self, given: Given, base: Bank | None, extract: Extract) -> Bank:
        """With a `base`, `given` starts with `given_in(base)`."""
        return fit_vectors(self.info, given, base, lambda bank: bank)

    def prepare(self, bank: Bank) -> Head:
        """Raises `VocalError` if the bank was made for other networks."""
        bank.require_encoder(self.info.identity)
        if bank.networks:
            raise VocalError(
                f"the bank was made for {bank.networks['regions']['model']}; use it without a checkpoint, "
                "or build it again with this one"
            )
        classifier = bank.scored.to(self.info.runtime.device)
        plan = SearchPlan(bool(classifier.vision.any()), templates=bank.templates)
        return Head(classifier, plan)


def fit_vectors(info: ModelInfo, given: Given, base: Bank | None, finish: FitHeads) -> Bank:
    """The aligned bank, for a model that keeps nothing of the examples' photos."""
    if given.negatives or any(entry.negatives for entry in given.classes):
        raise VocalError("this detector cannot learn from negatives; the default one, on OWL-ViT, can")
    if given.unlabelled:
        raise VocalError(
            "this detector cannot learn from unlabelled photos; the default one, on OWL-ViT, can"
        )
    space, key = info.space(), digest(info.key(), info.identity)

    tokens = lru_cache(1)(lambda photo: space.encoder.encode([photo.image])[0])

    def embed(photo: Photo, box: Tensor, seed: int) -> Tensor:
        return embed_example(space.encoder, photo.image, box, tokens(photo), seed)

    encoder = PhotoEncoder(key, embed)
    return bank_of(encode_support(given, base.support if base else None, encoder), base, space, finish)
