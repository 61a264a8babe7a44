"""`baron` as an `Engine`."""

from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from vocal.detectors.detectron.baron.model import SCALE, WORDS, Baron
from vocal.detectors.detectron.engine import DetectronEngine
from vocal.detectors.detectron.views import fitted, rescaled
from vocal.detectors.protocol import Hints
from vocal.encoders.word_reader import WordReader
from vocal.params import BaronParams, Precision
from vocal.support.errors import VocalError
from vocal.support.runtime import backbone_dtype, best_device

_FLOOR_WITHOUT_BIAS = 0.05
_REGIONS_PER_BATCH = 250


@dataclass(frozen=True)
class BaronRegions:
    boxes: Tensor
    embeddings: Tensor  # (N, D)
    bias: float

    def scores(self, classifier: Tensor) -> Tensor:
        return (SCALE * self.embeddings @ classifier + self.bias).sigmoid()

    def masks(self, rows: Tensor) -> list[str]:
        raise VocalError("the baron detector has no masks")


class BaronEngine(DetectronEngine):
    """BARON drops the bias when it detects, which rounds most scores to 1 in float32.

    Here the bias stays and the floor moves with it: the same detections in the same order, without ties.
    """

    def __init__(self, model: Baron, reader: WordReader, params: BaronParams, precision: Precision) -> None:
        if model.encoder != reader.identity:
            raise VocalError(f"the detector was trained with {model.encoder}, not with {reader.identity}")
        super().__init__(model.encoder, precision)
        self._bias = model.bias.item()
        self.score_floor = (torch.tensor(_FLOOR_WITHOUT_BIAS).logit() + self._bias).sigmoid().item()
        self._model, self._reader, self._params = model.to(best_device()).eval(), reader, params
        model.backbone_dtype = backbone_dtype(precision)

    @torch.no_grad()
    def look(self, photo: Image.Image, hints: Hints) -> BaronRegions:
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
        return BaronRegions(moved, torch.cat(embeddings), self._bias)
