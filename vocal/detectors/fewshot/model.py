"""The default detector as a `Model`."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import torch
from cachetools import LRUCache, cached
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import nms

from vocal.bank.bank import Bank, Template
from vocal.bank.build import EmbeddingSpace
from vocal.bank.extend import bank_of
from vocal.detectors.fewshot.candidates import Candidates, PhotoMaps
from vocal.detectors.fewshot.context import scored
from vocal.detectors.fewshot.crop_features import PhotoCrops
from vocal.detectors.fewshot.fit_bank import HeadFitter
from vocal.detectors.fewshot.graph import DetectorGraph
from vocal.detectors.fewshot.refining import ReadCrops, refined
from vocal.detectors.fewshot.region_encoder import RegionEncoder, RegionFeatures
from vocal.detectors.fewshot.rescoring import class_candidates, rescored
from vocal.detectors.fewshot.scoring import ClassWeights, Regions, fitted_logits, labels_of, shapes_of
from vocal.detectors.fewshot.settings import THRESHOLD, Settings
from vocal.detectors.fewshot.support import support_of, training_set
from vocal.detectors.fewshot.templates import find_windows
from vocal.detectors.fewshot.unlabelled import with_cluster_heads
from vocal.detectors.fewshot.windows import DenseHead
from vocal.detectors.frozen.scorer import CosineScorer
from vocal.detectors.model import Extract, Head, Instances, Model, ModelInfo, SearchPlan
from vocal.encoders.identity import identity_of
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.params import DETR, EncoderParams, RegionParams
from vocal.support.errors import VocalError
from vocal.support.memory_cache import MemoryCache
from vocal.support.runtime import Runtime

_matches = MemoryCache(10**6)


@dataclass(frozen=True, eq=False)
class Weights:
    classes: ClassWeights
    dense: dict[int, DenseHead]  # by class
    cropped: list[int]  # those of them that have a crop head
    rescorer: dict[str, Tensor]
    templates: dict[int, Template]  # of a bank of version 2
    settings: Settings


class FewShotModel(Model[RegionFeatures]):
    """Only the networks use a GPU: a photo's few hundred boxes are scored as fast where they are cached."""

    def __init__(self, scorer: CosineScorer, runtime: Runtime) -> None:
        params, regions = (
            EncoderParams(**scorer.networks["encoder"]),
            RegionParams(**scorer.networks["regions"]),
        )
        self.scorer, self.networks = scorer.requires_grad_(False), RegionEncoder(params, regions, runtime)
        # The pipeline scores a photo with many banks.
        self.regions_of = lru_cache(1)(lambda found: Regions.of(scorer, found.embeddings, found.objectness))
        self._maps_of = lru_cache(1)(lambda found: PhotoMaps(found, found.windows))
        self._crops_of = lru_cache(1)(lambda photo: PhotoCrops(photo.image, runtime.device))
        # An evaluation selects from a photo twice.
        self._latest = cached(LRUCache(1), lambda *given: given[:2], threading.Lock())(self._predict)
        self.info = ModelInfo(
            runtime,
            identity_of(params),
            lambda: EmbeddingSpace(params, self.networks.encoder, scorer.centres, self.networks.wording),
            lambda: self.networks.key,
            RegionFeatures,
            THRESHOLD,
            learns_from_negatives=True,
        )

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[RegionFeatures]:
        return self.networks.extract_features(photos, plan)

    def fit(self, given: Given, base: Bank | None, extract: Extract) -> Bank:
        settings = Settings(**base.settings) if base else Settings()
        support, tiles = support_of(
            given, base, self.networks, extract, settings, self.networks.regions.tiles
        )
        samples = training_set(support, self.networks, tiles)
        fitter = HeadFitter(self.scorer, settings, [(list(range(len(given.classes))), samples)])
        bank = bank_of(support, base, self.info.space(), fitter)
        bank = with_cluster_heads(bank, base, given.unlabelled, self.scorer, extract)
        return replace(bank, rescorer=base.rescorer) if base and base.rescorer else bank

    def prepare(self, bank: Bank) -> Head:
        bank.require_encoder(self.info.identity)
        made_for, own = (
            bank.networks["regions"]["model"] if bank.networks else DETR,
            self.networks.regions.model,
        )
        if made_for != own:
            raise VocalError(
                f"the bank was made for {made_for}, not for {own}; "
                "use it without a checkpoint or a model, or build it again"
            )
        classifier, settings = bank.scored, Settings(**bank.settings)
        ids = classifier.extras.get("dense_examples", torch.empty(0)).nonzero()[:, 0].tolist()
        dense = {i: DenseHead.of(classifier.extras, i, settings.dense) for i in ids}
        classes = ClassWeights.of(self.scorer, classifier, settings.score)
        classes = replace(classes, aside=bank.name_rules.aside(len(bank.names)))
        cropped = classifier.extras.get("crop_usual", torch.empty(0)).nonzero()[:, 0].tolist()
        weights = Weights(classes, dense, cropped, bank.rescorer, bank.templates, settings)
        appearance = classifier.vision.any() or classifier.extras.keys() & {"weights", "cluster_weights"}
        plan = SearchPlan(bool(appearance), bank.tiles, settings.views)
        graph = partial(self._graph, bank)
        return Head(weights, plan, settings.nms_iou, settings.object_iou, graph, settings.nesting)

    def predict(self, features: RegionFeatures, head: Head, photo: Photo) -> Instances:
        return self._latest(features, head.weights, photo)

    def _predict(self, features: RegionFeatures, weights: Weights, photo: Photo) -> Instances:
        matches = {
            column: _matches(
                (features, template.key),
                find_windows,
                features.windows,
                features.maps,
                template,
                weights.settings,
            )
            for column, template in weights.templates.items()
        }
        shapes = shapes_of(features.boxes, features.side)

        def read(boxes: Tensor) -> Tensor:
            return self._crops_of(photo)(boxes)

        return instances_of(
            self._maps_of(features), self.regions_of(features), shapes, matches, read, weights
        )

    def candidates(self, features: RegionFeatures, weights: Weights) -> Iterator[tuple[int, Candidates]]:
        regions, settings = self.regions_of(features), weights.settings.dense
        return class_candidates(self._maps_of(features), regions, weights.classes, weights.dense, settings)

    def _graph(self, bank: Bank, usual: tuple[int, int]) -> DetectorGraph:
        own = FewShotModel(self.scorer, Runtime("float32", torch.device("cpu")))  # its networks are changed
        head = own.prepare(bank).with_rules_of(bank)

        def predict(features: RegionFeatures, windows: list, shapes: Tensor, read: ReadCrops) -> Instances:
            weights: Weights = head.weights
            matches = {
                i: find_windows(windows, features.maps, t, weights.settings)
                for i, t in weights.templates.items()
            }
            regions = Regions.of(own.scorer, features.embeddings, features.objectness)
            return instances_of(PhotoMaps(features, windows), regions, shapes, matches, read, weights)

        return DetectorGraph(own.networks, own.scorer, head, predict, usual)


def instances_of(
    photo: PhotoMaps,
    regions: Regions,
    shapes: Tensor,
    matches: dict[int, Tensor],
    read: ReadCrops,
    weights: Weights,
) -> Instances:
    """The proposals, then the boxes that count for one class alone: rescored ones, and templates' matches."""
    classes, settings = weights.classes, weights.settings
    size = torch.tensor(photo.size, dtype=torch.float32)
    scores, margins = fitted_logits(regions, shapes, classes).sigmoid(), classes.extras.get("margins")
    labels, count = labels_of(scores, classes), scores.shape[1]
    shown = classes.aligned.vision.any(1)  # a classifier without examples has no use for templates
    own = {i: torch.column_stack([found[:, :4], found[:, 4] * shown[i]]) for i, found in matches.items()}
    if weights.dense and margins is not None:
        candidates = dict(class_candidates(photo, regions, classes, weights.dense, settings.dense))
        boxed = rescored(candidates, weights.rescorer, size, settings)
        if cropped := {i: boxed[i] for i in weights.cropped if i in boxed}:
            boxed |= refined(cropped, classes.extras, read, size, settings)
        for i, found in scored(boxed, classes.extras["proposed"], settings).items():
            own[i] = found[nms(found[:, :4], found[:, 4], settings.dense.final_iou)]
        plain = torch.tensor([i not in boxed for i in range(count)])
        scores, margins = scores * plain, margins * plain[:, None]
    return Instances(
        torch.cat([photo.features.boxes, *(found[:, :4] for found in own.values())]),
        torch.cat([scores, *(pad(found[:, 4:], (i, count - i - 1)) for i, found in own.items())]),
        torch.cat([labels, *(torch.full_like(found[:, 0], i, dtype=torch.long) for i, found in own.items())]),
        margins,
    )
