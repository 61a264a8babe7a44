"""Model-labelled boxes for the objects that COCO leaves unlabelled, from OWL-ViT (Google, Apache 2.0)."""

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert, nms

from vocal.encoders.cached import cached_tensor
from vocal.formats.photos import photo_digest
from vocal.support.cache import digest
from vocal.support.pretrained import load_pretrained, model_key

_MODEL = "google/owlvit-base-patch32"
_PROMPTS = [f"a photo of a {word}" for word in ("object", "thing", "item", "small object")]  # no class's name
_NMS_IOU = 0.5
_LEAST_SCORE = 0.012


class Teacher:
    def __init__(self) -> None:
        self._model = load_pretrained("AutoModelForZeroShotObjectDetection", _MODEL)
        self._processor = load_pretrained("AutoProcessor", _MODEL)
        self._key = digest(model_key(_MODEL), _PROMPTS)

    def boxes(self, photo: Image.Image, least_score: float = _LEAST_SCORE) -> Tensor:
        """(N, 4) in [0, 1]"""
        found = cached_tensor(digest(self._key, photo_digest(photo)), lambda: self._run(photo))
        found = found[found[:, 4] > least_score]
        return found[nms(found[:, :4], found[:, 4], _NMS_IOU), :4]

    @torch.no_grad()
    def _run(self, photo: Image.Image) -> Tensor:
        output = self._model(**self._processor(text=[_PROMPTS], images=photo, return_tensors="pt"))
        boxes = box_convert(output.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
        return torch.column_stack([boxes, output.logits[0].sigmoid().mean(1)])
