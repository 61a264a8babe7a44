"""A second network for pictures, which knows no words.

Pooled from one network, examples tell a classifier little that the name does not. A self-supervised one
makes other mistakes, which is what lets fusion beat either modality.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize, pad

from vocal.encoders import int8
from vocal.encoders.cached import cached_outputs
from vocal.encoders.dense import jittered_boxes, overlap_weights
from vocal.encoders.identity import JOINER
from vocal.encoders.protocol import Encoder, PictureNetwork
from vocal.params import Precision
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.loading import loaded_once
from vocal.support.pretrained import load_pretrained, model_key
from vocal.support.runtime import autocast, best_device, network_dtype, uses_int8

GRID = 32
_MARGIN = 0.15  # of each side of a box, which mostly holds background


class Dino:
    """DINOv2 as a `PictureNetwork`. Its weights are loaded at the first picture."""

    def __init__(self, name: str, precision: Precision, lean: bool = False) -> None:
        """A `lean` one may run in int8, and gives its middle layer's tokens after the last one's."""
        config = load_pretrained("AutoConfig", name)
        if config.model_type != "dinov2":
            raise VocalError(f"encoder.appearance: {name} is not a DINOv2")
        self.name, self.width = name, config.hidden_size
        self._side, self._dtype = GRID * config.patch_size, network_dtype(precision)
        self._lean, self._int8 = lean, lean and uses_int8(precision)
        self.key = digest(
            model_key(name), self._dtype, lean, self._int8, code_digest(__file__, int8.__file__)
        )

    @loaded_once
    def _network(self) -> tuple[Any, Any]:
        model = load_pretrained("AutoModel", self.name, dtype=torch.float32).to(best_device())
        if self._int8:
            int8.to_int8(model.encoder)
        return model, load_pretrained("AutoImageProcessor", self.name)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """(B, grid * grid, width or twice that), in half precision to halve the cache."""
        model, processor = self._network
        size = {"height": self._side, "width": self._side}
        batch = processor(images=list(pictures), size=size, do_center_crop=False, return_tensors="pt")
        with autocast(self._dtype):
            output = model(batch["pixel_values"].to(best_device()), output_hidden_states=self._lean)
            layers = [output.last_hidden_state]
            if self._lean:
                layers.append(model.layernorm(output.hidden_states[len(output.hidden_states) // 2]))
        return torch.cat(layers, -1)[:, 1:].half().cpu()


def _pool(tokens: Tensor, boxes: Tensor) -> Tensor:
    """Boxes (N, 4) in [0, 1] -> (N, width)"""
    middles = boxes.lerp(boxes.roll(2, 1), _MARGIN)
    return normalize(overlap_weights(middles, GRID) @ tokens.float())


@dataclass(frozen=True)
class WithAppearance:
    """An `Encoder` whose pictures get DINOv2's vector after their own, and whose texts get zeros there."""

    paired: Encoder
    dino: Dino
    sees: bool = True

    @property
    def identity(self) -> str:
        return f"{self.paired.identity}{JOINER}{self.dino.name}"

    @property
    def width(self) -> int:
        return self.paired.width + self.dino.width

    @property
    def networks(self) -> list[PictureNetwork]:
        return self.paired.networks + [self.dino] * self.sees

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        return pad(self.paired.embed_texts(texts), (0, self.dino.width))

    def embed_regions(self, photo: Image.Image, boxes: Tensor) -> Tensor:
        return torch.cat([self.paired.embed_regions(photo, boxes), self._look(photo, boxes)], -1)

    def embed_augmented(self, photo: Image.Image, boxes: Tensor, count: int, seeds: Sequence[int]) -> Tensor:
        seen = self._look(photo, jittered_boxes(boxes, count, seeds).flatten(0, 1)).unflatten(
            0, (len(boxes), count)
        )
        return torch.cat([self.paired.embed_augmented(photo, boxes, count, seeds), seen], -1)

    def embed_pictures(self, pictures: Sequence[Image.Image], count: int, seed: int) -> Tensor:
        whole = torch.tensor([[0.0, 0.0, 1.0, 1.0]])
        seen = [
            _pool(
                self.dino([picture])[0, :, : self.dino.width],
                torch.cat([whole, jittered_boxes(whole, count, [seed + index])[0]]),
            )
            for index, picture in enumerate(pictures)
        ]
        return torch.cat([self.paired.embed_pictures(pictures, count, seed), torch.stack(seen)], -1)

    def _look(self, photo: Image.Image, boxes: Tensor) -> Tensor:
        if not self.sees:
            return torch.zeros(len(boxes), self.dino.width)
        (tokens,) = cached_outputs(self.dino, [photo])
        return _pool(tokens[:, : self.dino.width], boxes / torch.tensor(photo.size * 2))


def for_words_alone(encoder: Encoder) -> Encoder:
    """For regions that meet no example: the same scores, without the second network's time."""
    return replace(encoder, sees=False) if isinstance(encoder, WithAppearance) else encoder
