"""Segment Anything, in its first or second version: a mask for each box."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vocal.encoders.cached import cached_batch
from vocal.formats.photos import photo_digest
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.loading import loaded_once
from vocal.support.pretrained import load_pretrained, model_key, model_type
from vocal.support.runtime import Runtime

SAM = "facebook/sam2.1-hiera-tiny"
_CLASSES = {"sam": "SamModel", "sam2": "Sam2Model", "sam2_video": "Sam2Model", None: "SamModel"}
_BOXES_PER_BATCH = 16


class Sam:
    """It loads when first run."""

    def __init__(self, name: str, runtime: Runtime) -> None:
        if (kind := model_type(name)) not in _CLASSES:
            raise VocalError(f"the model for masks cannot be {name!r}; it accepts a SAM, such as {SAM}")
        self._name, self._runtime, self._class = name, runtime, _CLASSES[kind]
        self.key = digest(model_key(name), runtime.dtype, code_digest(__file__))

    @loaded_once
    def _network(self) -> tuple[Any, Any]:
        model = load_pretrained(self._class, self._name, dtype=torch.float32).to(self._runtime.device)
        return model, load_pretrained("AutoImageProcessor", self._name)

    def masks(
        self, photo: Image.Image, boxes: Sequence[Sequence[float]], cache: bool = True
    ) -> Iterator[np.ndarray]:
        """(H, W) booleans for each box, which its mask does not leave."""
        if not boxes:
            return
        key = digest(self.key, photo_digest(photo))
        (maps,) = cached_batch([key], lambda _: [self._encode(photo)]) if cache else [self._encode(photo)]
        # The first version pads a photo to a square, and the second stretches it.
        canvas = (max(photo.size),) * 2 if self._class == "SamModel" else photo.size
        for start in range(0, len(boxes), _BOXES_PER_BATCH):
            batch = boxes[start : start + _BOXES_PER_BATCH]
            for box, logits in zip(batch, self._logits(maps, batch, canvas), strict=True):
                yield _enlarged(logits, box, photo.size, canvas)

    @torch.no_grad()
    def _encode(self, photo: Image.Image) -> dict[str, Tensor]:
        """Maps (1, channels, grid, grid) by their level, in half precision."""
        model, processor = self._network
        pixels = processor(images=[photo], return_tensors="pt")["pixel_values"]
        with self._runtime.autocast():
            maps = model.get_image_embeddings(pixels.to(model.device))
        return {
            str(level): one.half().contiguous()
            for level, one in enumerate(maps if isinstance(maps, list) else [maps])
        }

    @torch.no_grad()
    def _logits(
        self, maps: dict[str, Tensor], boxes: Sequence[Sequence[float]], canvas: tuple[int, ...]
    ) -> np.ndarray:
        """(N, S, S), over the `canvas`, in the photo's pixels. bfloat16 would move a box by pixels."""
        model, _ = self._network
        prompts = (
            torch.tensor([boxes]) * model.config.prompt_encoder_config.image_size / torch.tensor(canvas * 2)
        )
        levels = [maps[level].to(model.device).float() for level in sorted(maps)]
        output = model(
            image_embeddings=levels if len(levels) > 1 else levels[0],
            input_boxes=prompts.to(model.device),
            multimask_output=False,
        )
        return output.pred_masks[0, :, 0].cpu().numpy()


def _enlarged(
    logits: np.ndarray, box: Sequence[float], size: tuple[int, int], canvas: tuple[int, ...]
) -> np.ndarray:
    left, top, right, bottom = (
        *map(math.floor, box[:2]),
        *(min(math.ceil(c), s) for c, s in zip(box[2:], size, strict=True)),
    )
    mask = np.zeros(size[::-1], bool, order="F")
    part = tuple(
        np.minimum(np.array([left, top, right, bottom]) * len(logits) / (canvas * 2), len(logits)).tolist()
    )
    if right > left and bottom > top:
        inside = Image.fromarray(logits).resize((right - left, bottom - top), Image.Resampling.BILINEAR, part)
        mask[top:bottom, left:right] = np.asarray(inside) > 0
    return mask


shared_sam = lru_cache(2)(Sam)
