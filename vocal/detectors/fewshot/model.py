"""The default detector as a `Model`."""

import threading
import weakref
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache, partial

import torch
from cachetools import LRUCache, cached
from torch import Tensor

from vocal.bank.bank import Bank
from vocal.bank.build import EmbeddingSpace
from vocal.bank.extend import bank_of
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.crop_features import PhotoCrops
from vocal.detectors.fewshot.fitting.fit_bank import HeadFitter
from vocal.detectors.fewshot.fitting.support import support_of, training_set
from vocal.detectors.fewshot.fitting.unlabelled import with_cluster_heads
from vocal.detectors.fewshot.graph import DetectorGraph
from vocal.detectors.fewshot.inference.maps import PhotoMaps
from vocal.detectors.fewshot.inference.predict import predict
from vocal.detectors.fewshot.inference.templates import find_windows, with_matches
from vocal.detectors.fewshot.inference.weights import Weights
from vocal.detectors.fewshot.region_encoder import RegionEncoder, RegionFeatures
from vocal.detectors.fewshot.scoring import Regions
from vocal.detectors.fewshot.settings import THRESHOLD, Settings
from vocal.detectors.model import Extract, Head, Instances, Model, ModelInfo, SearchPlan
from vocal.encoders.identity import identity_of
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.params import DETR, EncoderParams, RegionParams
from vocal.support.errors import VocalError
from vocal.support.memory_cache import MemoryCache
from vocal.support.runtime import Runtime

# Their keys refer weakly to a photo's features, which would outweigh the values.
_matches, _crops = MemoryCache(10**6), MemoryCache(64 * 10**6)


class FewShotModel(Model[RegionFeatures]):
    """Heads are fitted on the CPU. Photos are scored on a CUDA card too; MPS lacks the float64 for that."""

    def __init__(self, scorer: CosineScorer, runtime: Runtime) -> None:
        params, regions = (
            EncoderParams(**scorer.networks["encoder"]),
            RegionParams(**scorer.networks["regions"]),
        )
        self.scorer, self.networks = scorer.requires_grad_(False), RegionEncoder(params, regions, runtime)
        self._scoring = deepcopy(scorer).to(runtime.device) if runtime.device.type == "cuda" else scorer
        # The pipeline scores a photo with many banks.
        self.inputs_of = lru_cache(1)(self._inputs_of)
        device = self._scoring.centre.device
        self._crops_of = lru_cache(1)(lambda photo: PhotoCrops(photo.image, runtime.device, device))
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
        weights = Weights.of(bank, self._scoring)
        classifier, settings = weights.classes.classifier, weights.settings
        appearance = classifier.vision.any() or classifier.linear or classifier.clusters
        plan = SearchPlan(bool(appearance), bank.tiles, settings.views)
        graph = partial(self._graph, bank)
        return Head(weights, plan, settings.nms_iou, settings.object_iou, graph, settings.nesting)

    def predict(self, features: RegionFeatures, head: Head, photo: Photo) -> Instances:
        return self._latest(features, head.weights, photo)

    def _predict(self, features: RegionFeatures, weights: Weights, photo: Photo) -> Instances:
        found = predict(*self.inputs_of(features), partial(self._read_crops, features, photo), weights)
        # Selection is many small steps on few boxes, which a GPU does not speed up.
        found = Instances(**{name: part.cpu() for name, part in vars(found).items() if part is not None})
        given = features.windows, features.maps
        matches = {
            i: _matches((weakref.ref(features), one.key), find_windows, *given, one, weights.settings)
            for i, one in weights.templates.items()
        }
        return with_matches(found, matches)

    def _read_crops(self, features: RegionFeatures, photo: Photo, boxes: Tensor) -> Tensor:
        """Banks that differ in a word or an answer crop nearly the same boxes, so a CPU keeps them."""
        if boxes.is_cuda:
            return self._crops_of(photo)(boxes)
        keys = [(weakref.ref(features), *box) for box in boxes.tolist()]
        rows = list(map(_crops.get, keys))
        if new := [place for place, row in enumerate(rows) if row is None]:
            for place, row in zip(new, self._crops_of(photo)(boxes[new]), strict=True):
                rows[place] = _crops.set(keys[place], row.clone())
        return torch.stack(rows)

    def _inputs_of(self, features: RegionFeatures) -> tuple[PhotoMaps, Regions]:
        size = features.views[0, 2:].to(self._scoring.centre)
        photo = PhotoMaps(features, features.windows, size)
        return photo, Regions.of(self._scoring, features.embeddings.to(size.device), photo.objectness)

    def _graph(self, bank: Bank, usual: tuple[int, int]) -> DetectorGraph:
        own = FewShotModel(self.scorer, Runtime("float32", torch.device("cpu")))  # its networks are changed
        return DetectorGraph(own.networks, own.scorer, own.prepare(bank).with_rules_of(bank), usual)
