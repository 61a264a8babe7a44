"""Segment Anything: a mask for each box."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vocal.encoders.cached import cached_tensor
from vocal.formats.photos import photo_digest
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.loading import loaded_once
from vocal.support.pretrained import load_pretrained, model_key, model_type
from vocal.support.runtime import Runtime

SAM = "facebook/sam-vit-base"
_BOXES_PER_BATCH = 16


class Sam:
    """It loads when first run."""

    def __init__(self, name: str, runtime: Runtime) -> None:
        if model_type(name) not in ("sam", None):
            raise VocalError(f"the model for masks cannot be {name!r}; it accepts a SAM, such as {SAM}")
        self._name, self._runtime = name, runtime
        self.key = digest(model_key(name), runtime.dtype, code_digest(__file__))

    @loaded_once
    def _network(self) -> tuple[Any, Any]:
        model = load_pretrained("SamModel", self._name, dtype=torch.float32).to(self._runtime.device)
        return model, load_pretrained("AutoImageProcessor", self._name)

    def masks(
        self, photo: Image.Image, boxes: Sequence[Sequence[float]], cache: bool = True
    ) -> Iterator[np.ndarray]:
        """(H, W) booleans for each box, which its mask does not leave."""
        if not boxes:
            return
        encode = partial(self._encode, photo)
        embedding = cached_tensor(digest(self.key, photo_digest(photo)), encode) if cache else encode()
        for start in range(0, len(boxes), _BOXES_PER_BATCH):
            batch = boxes[start : start + _BOXES_PER_BATCH]
            for box, logits in zip(batch, self._logits(embedding, batch, max(photo.size)), strict=True):
                yield _enlarged(logits, box, photo.size)

    @torch.no_grad()
    def _encode(self, photo: Image.Image) -> Tensor:
        """(1, channels, grid, grid), in half precision."""
        model, processor = self._network
        pixels = processor(images=[photo], return_tensors="pt")["pixel_values"]
        with self._runtime.autocast():
            return model.get_image_embeddings(pixels.to(model.device)).half()

    @torch.no_grad()
    def _logits(self, embedding: Tensor, boxes: Sequence[Sequence[float]], side: int) -> np.ndarray:
        """(N, S, S), over the square of the photo's longer `side`. bfloat16 would move a box by pixels."""
        model, _ = self._network
        prompts = torch.tensor([boxes]) * model.config.vision_config.image_size / side
        output = model(
            image_embeddings=embedding.to(model.device).float(),
            input_boxes=prompts.to(model.device),
            multimask_output=False,
        )
        return output.pred_masks[0, :, 0].cpu().numpy()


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


shared_sam = lru_cache(2)(Sam)
