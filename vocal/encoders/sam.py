"""Segment Anything: a mask for each box."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vocal.encoders.cached import cached_outputs
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.loading import loaded_once
from vocal.support.pretrained import load_pretrained, model_key, model_type
from vocal.support.runtime import autocast, best_device, network_dtype

SAM = "facebook/sam-vit-base"
_BOXES_PER_BATCH = 16


class Sam:
    """Its picture encoder is a `PictureNetwork`. It loads when first run."""

    def __init__(self, name: str) -> None:
        if model_type(name) not in ("sam", None):
            raise VocalError(f"the model for masks cannot be {name!r}; it accepts a SAM, such as {SAM}")
        self._name, self._dtype = name, network_dtype("auto")
        self.key = digest(model_key(name), self._dtype, code_digest(__file__))

    @loaded_once
    def _network(self) -> tuple[Any, Any]:
        model = load_pretrained("SamModel", self._name, dtype=torch.float32).to(best_device())
        return model, load_pretrained("AutoImageProcessor", self._name)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """(B, channels, grid, grid), in half precision."""
        model, processor = self._network
        pixels = processor(images=list(pictures), return_tensors="pt")["pixel_values"]
        with autocast(self._dtype):
            return model.get_image_embeddings(pixels.to(best_device())).half()

    def masks(self, photo: Image.Image, boxes: Sequence[Sequence[float]]) -> Iterator[np.ndarray]:
        """(H, W) booleans for each box, which its mask does not leave."""
        for start in range(0, len(boxes), _BOXES_PER_BATCH):
            batch = boxes[start : start + _BOXES_PER_BATCH]
            for box, logits in zip(batch, self._logits(photo, batch), strict=True):
                yield _enlarged(logits, box, photo.size)

    @torch.no_grad()
    def _logits(self, photo: Image.Image, boxes: Sequence[Sequence[float]]) -> np.ndarray:
        """(N, S, S), over the square whose side is the photo's longer one."""
        (model, _), (embedding,) = self._network, cached_outputs(self, [photo])
        prompts = torch.tensor([boxes]) * model.config.vision_config.image_size / max(photo.size)
        with autocast(self._dtype):
            output = model(
                image_embeddings=embedding[None].to(best_device()).float(),
                input_boxes=prompts.to(best_device()),
                multimask_output=False,
            )
        return output.pred_masks[0, :, 0].float().cpu().numpy()


def _enlarged(logits: np.ndarray, box: Sequence[float], size: tuple[int, int]) -> np.ndarray:
    left, top, right, bottom = (
        *map(math.floor, box[:2]),
        *(min(math.ceil(c), s) for c, s in zip(box[2:], size, strict=True)),
    )
    mask, scale = np.zeros(size[::-1], bool, order="F"), len(logits) / max(size)
    part = left * scale, top * scale, min(right * scale, len(logits)), min(bottom * scale, len(logits))
    if right > left and bottom > top:
        inside = Image.fromarray(logits).resize((right - left, bottom - top), Image.Resampling.BILINEAR, part)
        mask[top:bottom, left:right] = np.asarray(inside) > 0
    return mask


@lru_cache(2)
def shared_sam(name: str, _device: str) -> Sam:
    return Sam(name)
