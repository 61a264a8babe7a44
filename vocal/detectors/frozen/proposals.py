"""Class-agnostic proposals."""

from typing import Protocol

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert

from vocal.encoders.tensor_cache import cached_tensor
from vocal.params import Precision, RegionParams
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.photos import photo_digest
from vocal.support.pretrained import load_pretrained, model_key
from vocal.support.runtime import autocast, best_device, network_dtype

_LONGER_SIDE_RATIO = 1333 / 800  # as DETR was trained


class ProposalSource(Protocol):
    def propose(self, photo: Image.Image) -> tuple[Tensor, Tensor]:
        """Boxes (N, 4) as pixel (x1, y1, x2, y2), and the probability (N,) that each is an object."""


class DetrProposals:
    """DETR's boxes and 1 - P(no object). Its classes are never read."""

    def __init__(self, params: RegionParams, precision: Precision) -> None:
        self._model = load_pretrained("AutoModelForObjectDetection", params.model, dtype=torch.float32)
        if self._model.config.model_type != "detr":
            raise VocalError(f"regions.model: {params.model} is not a DETR")
        self._model.to(best_device(), memory_format=torch.channels_last)
        self._processor = load_pretrained("AutoImageProcessor", params.model)
        self._side = params.image_size
        self._dtype = network_dtype(precision)
        self._key = digest(model_key(params.model), self._side, self._dtype, code_digest(__file__))

    def propose(self, photo: Image.Image) -> tuple[Tensor, Tensor]:
        found = cached_tensor(digest(self._key, photo_digest(photo)), lambda: self._run(photo))
        return found[:, :4] * torch.tensor(photo.size * 2), found[:, 4]

    @torch.no_grad()
    def _run(self, photo: Image.Image) -> Tensor:
        """(N, 5): corners in [0, 1], then objectness."""
        scale = self._side * min(1 / min(photo.size), _LONGER_SIDE_RATIO / max(photo.size))
        width, height = (max(32, round(side * scale)) for side in photo.size)
        batch = self._processor(images=photo, size={"height": height, "width": width}, return_tensors="pt")
        pixels = batch["pixel_values"].to(best_device(), memory_format=torch.channels_last)
        with autocast(self._dtype):
            queries = self._model.model(pixels).last_hidden_state[0]
        queries = queries.float()  # bfloat16 would round box corners to several pixels
        boxes = box_convert(self._model.bbox_predictor(queries).sigmoid(), "cxcywh", "xyxy").clamp(0, 1)
        return torch.cat([boxes, 1 - self._model.class_labels_classifier(queries).softmax(-1)[:, -1:]], 1)
