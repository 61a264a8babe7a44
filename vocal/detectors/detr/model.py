"""`frozen` on DETR as a `Model`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import torch
from torch import Tensor
from torchvision.ops import box_area

from vocal.bank.bank import Bank, Template
from vocal.bank.build import EmbeddingSpace
from vocal.bank.examples import placed
from vocal.bank.support_set import EncodedExample
from vocal.classes import Example
from vocal.detectors.cosine.features import Proposals
from vocal.detectors.cosine.scorer import CosineScorer, PreparedRegions, log_scores
from vocal.detectors.detr.box_head import BoxHead
from vocal.detectors.detr.proposals import Proposer
from vocal.detectors.model import Extract, Head, Instances, Model, ModelInfo, SearchPlan, fit_vectors
from vocal.encoders.build import build_encoder, encoder_key
from vocal.encoders.identity import identity_of
from vocal.encoders.protocol import Encoder
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.params import EncoderParams, RegionParams
from vocal.support.cache import code_digest, digest
from vocal.support.loading import loaded_once
from vocal.support.pretrained import model_key
from vocal.support.progress import progress
from vocal.support.runtime import Runtime, limit_kernel_caches

_THRESHOLD = 0.075  # chosen on coco-mini's training photos
_SHARED_AREA = 0.5  # of the smaller box


@dataclass(frozen=True, eq=False)
class DetrFeatures(Proposals):
    windows: Tensor  # (W, 6): a template's match, its score and its class
    overlaps: Tensor  # (the box head's boxes, DETR's), 1 where one mostly lies in the other


class DetrModel(Model[DetrFeatures]):
    """Its networks load when they are first used."""

    def __init__(self, scorer: CosineScorer, runtime: Runtime) -> None:
        limit_kernel_caches()
        self._params, self._centres = EncoderParams(**scorer.networks["encoder"]), scorer.centres
        self._regions = RegionParams(**scorer.networks["regions"])
        self._box_head = BoxHead.unpacked(scorer.box_head) if scorer.box_head else None
        self._scorer = scorer.requires_grad_(False).to(runtime.device)
        self._prepared = lru_cache(1)(self._prepare_regions)  # the pipeline scores a photo with many banks
        self.info = ModelInfo(
            runtime, identity_of(self._params), self._space, cache(self._key), DetrFeatures, _THRESHOLD
        )

    @loaded_once
    def _encoder(self) -> Encoder:
        return build_encoder(self._params, self.info.runtime)

    @loaded_once
    def _proposer(self) -> Proposer:
        return Proposer(self._regions, self.info.runtime, self._box_head)

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[DetrFeatures]:
        features, images = [], [photo.image for photo in photos]
        for image, tokens in zip(images, self._encoder.encode(images, plan.appearance), strict=True):
            run = self._proposer.start(image)
            firm, extra = self._proposer.detr_boxes(run), self._proposer.extra_boxes(run)
            boxes, objectness = map(torch.cat, zip(firm, extra, strict=True))
            embeddings = self._encoder.embed_regions(image, boxes, tokens).half()
            windows = self._proposer.windows(run, plan.templates)
            features.append(DetrFeatures(boxes, objectness, embeddings, windows, nested(extra[0], firm[0])))
        return features

    def fit(self, given: Given, base: Bank | None, extract: Extract) -> Bank:
        def with_templates(bank: Bank) -> Bank:
            new = [[one for one in c.examples if not isinstance(one, EncodedExample)] for c in given.classes]
            found = class_templates(new, self._proposer) if any(new) else {}
            return replace(bank, templates=found | (base.templates if base else {}))

        return fit_vectors(self.info, given, base, with_templates)

    def prepare(self, bank: Bank) -> Head:
        head = super().prepare(bank)
        return replace(head, weights=self._scorer.prepare_classifier(head.weights))

    def predict(self, features: DetrFeatures, head: Head, photo: Photo) -> Instances:
        """A window counts for its own class alone, and only where the classifier uses examples."""
        classifier, windows = head.weights, features.windows
        own = (windows[:, 5:] == torch.arange(len(classifier.vision))) & classifier.vision.any(1).cpu()
        scores = log_scores(self._prepared(features), classifier, unfamiliar=own.any(0)).exp().cpu()
        firm, extra = scores.tensor_split([features.overlaps.shape[1]])
        # A part of an object looks like its class. So an extra box gives way to DETR's, class by class.
        share = extra.square() / (extra.square() + features.overlaps @ firm.square()).clamp(min=1e-30)
        boxes = torch.cat([features.boxes, windows[:, :4]])
        return Instances(boxes, torch.cat([firm, extra * share, windows[:, 4:5] * own]))

    def _prepare_regions(self, features: DetrFeatures) -> PreparedRegions:
        parts = features.embeddings, features.objectness
        return self._scorer.prepare_regions(*(part.to(self.info.runtime.device).float() for part in parts))

    def _space(self) -> EmbeddingSpace:
        return EmbeddingSpace(self._params, self._encoder, self._centres)

    def _key(self) -> str:
        sources = [model_key(str(name or "")) for name in (self._regions.network, self._regions.centernet2)]
        code = code_digest(*map(str, sorted(Path(__file__).parent.glob("*.py"))))
        own_head = self._box_head and self._box_head.key
        return digest(self._regions, sources, own_head, encoder_key(self._params, self.info.runtime), code)


def nested(extra: Tensor, firm: Tensor) -> Tensor:
    """(N, 4) and (M, 4) -> (N, M): 1 where one box mostly lies in the other."""
    sides = extra[:, None, 2:].minimum(firm[:, 2:]) - extra[:, None, :2].maximum(firm[:, :2])
    smaller = box_area(extra)[:, None].minimum(box_area(firm))
    return (sides.clamp(min=0).prod(2) > _SHARED_AREA * smaller).float()


def class_templates(examples: Sequence[Sequence[Example]], proposer: Proposer) -> dict[int, Template]:
    """A cut-out gives none: it does not tell how large the object is in a photo."""
    boxed = {i: rows for i, listed in enumerate(examples) if (rows := [e for e in listed if e.box])}
    found = {}
    for class_id, rows in progress(boxed.items(), "Fitting templates"):
        pairs = (placed([row]) for row in rows)
        if template := proposer.template((photo.image, boxes[0]) for photo, boxes in pairs):
            found[class_id] = template
    return found
