"""`baron` as a `Model`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from vocal.detectors.detectron.baron.model import SCALE, WORDS, Baron
from vocal.detectors.detectron.model import placed_for_inference
from vocal.detectors.detectron.views import fitted, rescaled
from vocal.detectors.model import Head, Instances, Model, SearchPlan
from vocal.encoders.word_reader import WordReader
from vocal.formats.lazy_photo import Photo
from vocal.params import BaronParams
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime

_FLOOR_WITHOUT_BIAS = 0.05
_REGIONS_PER_BATCH = 250


@dataclass(frozen=True)
class BaronRegions:
    boxes: Tensor
    embeddings: Tensor  # (N, D)


class BaronModel(Model[BaronRegions]):
    """BARON drops the bias when it detects, which rounds most scores to 1 in float32.

    Here the bias stays and the floor moves with it: the same detections in the same order, without ties.
    """

    def __init__(self, model: Baron, reader: WordReader, params: BaronParams, runtime: Runtime) -> None:
        if model.encoder != reader.identity:
            raise VocalError(f"the detector was trained with {model.encoder}, not with {reader.identity}")
        self._model, self._reader, self._params, self._bias = model, reader, params, model.bias.item()
        floor = (torch.tensor(_FLOOR_WITHOUT_BIAS).logit() + self._bias).sigmoid().item()
        self.info = placed_for_inference(model, model.encoder, runtime, score_floor=floor)

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[BaronRegions]:
        return [self._regions(photo.image) for photo in photos]

    def predict(self, features: BaronRegions, head: Head, photo: Photo) -> Instances:
        logits = SCALE * features.embeddings @ head.weights.weights.T + self._bias
        return Instances(features.boxes, logits.sigmoid())

    @torch.no_grad()
    def _regions(self, photo: Image.Image) -> BaronRegions:
        model = self._model
        features, sizes = model.features([fitted(photo, self._params.image_size).pixels])
        (proposals,), _, _ = model.proposer(features, sizes, self._params.test_proposals)
        boxes, embeddings = [], []
        for part in proposals.split(_REGIONS_PER_BATCH):
            words, deltas = model(features, [part])
            lengths = torch.full((len(part),), WORDS, device=model.device)
            embeddings.append(self._reader.read_as_class(words, lengths))
            boxes.append(model.coder.apply_deltas(deltas, part))
        moved = rescaled(torch.cat(boxes), sizes[0], (photo.height, photo.width))
        return BaronRegions(moved, torch.cat(embeddings))
