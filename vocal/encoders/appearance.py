"""A second network for pictures, which knows no words.

Pooled from one network, examples tell a classifier little that the name does not. A self-supervised one
makes other mistakes, which is what lets fusion beat either modality.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize, pad

from vocal.encoders.dense import jittered_boxes, overlap_weights, whole_views
from vocal.encoders.identity import JOINER
from vocal.encoders.protocol import Encoder, Tokens
from vocal.encoders.quick import quicken
from vocal.support.errors import VocalError
from vocal.support.loading import loaded_once
from vocal.support.pretrained import load_pretrained
from vocal.support.runtime import Runtime

GRID = 32
_MARGIN = 0.15  # of each side of a box, which mostly holds background


class Dino:
    """DINOv2. Its weights are loaded at the first picture."""

    def __init__(self, name: str, runtime: Runtime, lean: bool = False) -> None:
        """A `lean` one is quickened, and gives its middle layer's tokens after the last one's."""
        config = load_pretrained("AutoConfig", name)
        if config.model_type != "dinov2":
            raise VocalError(f"encoder.appearance: {name} is not a DINOv2")
        self.name, self.width, self.runtime = name, config.hidden_size, runtime
        self._side, self._lean = GRID * config.patch_size, lean

    @loaded_once
    def model(self) -> Any:
        model = load_pretrained("AutoModel", self.name, dtype=torch.float32).to(self.runtime.device)
        if self._lean:
            quicken(model.encoder, self.runtime)
        return model

    @loaded_once
    def processor(self) -> Any:
        return load_pretrained("AutoImageProcessor", self.name)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Tensor:
        """(B, grid * grid, width or twice that), in half precision."""
        model, size = self.model, {"height": self._side, "width": self._side}
        batch = self.processor(images=list(pictures), size=size, do_center_crop=False, return_tensors="pt")
        with self.runtime.autocast():
            output = model(batch["pixel_values"].to(self.runtime.device), output_hidden_states=self._lean)
            layers = [output.last_hidden_state]
            if self._lean:
                layers.append(model.layernorm(output.hidden_states[len(output.hidden_states) // 2]))
        return torch.cat(layers, -1)[:, 1:].half().cpu()

    def pool(self, tokens: Tensor, boxes: Tensor) -> Tensor:
        """One picture's tokens and boxes (N, 4) in [0, 1] -> (N, width)"""
        middles = boxes.lerp(boxes.roll(2, 1), _MARGIN)
        return normalize(overlap_weights(middles, GRID) @ tokens[:, : self.width].float())


@dataclass(frozen=True)
class WithAppearance:
    """An `Encoder` whose pictures get DINOv2's vector after their own, and whose texts get zeros there."""

    paired: Encoder
    dino: Dino

    @property
    def identity(self) -> str:
        return f"{self.paired.identity}{JOINER}{self.dino.name}"

    @property
    def width(self) -> int:
        return self.paired.width + self.dino.width

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        return pad(self.paired.embed_texts(texts), (0, self.dino.width))

    def encode(self, photos: Sequence[Image.Image], appearance: bool = True) -> list[Tokens]:
        encoded = self.paired.encode(photos)
        for position, rows in enumerate(
            self.dino.runtime.in_batches(self.dino, photos if appearance else [])
        ):
            encoded[position]["appearance"] = rows
        return encoded

    def embed_regions(self, photo: Image.Image, boxes: Tensor, tokens: Tokens) -> Tensor:
        return torch.cat(
            [self.paired.embed_regions(photo, boxes, tokens), self.embed_appearance(photo, boxes, tokens)], -1
        )

    def embed_augmented(
        self, photo: Image.Image, boxes: Tensor, tokens: Tokens, count: int, seeds: Sequence[int]
    ) -> Tensor:
        own = self.embed_appearance(photo, jittered_boxes(boxes, count, seeds).flatten(0, 1), tokens)
        paired = self.paired.embed_augmented(photo, boxes, tokens, count, seeds)
        return torch.cat([paired, own.unflatten(0, (len(boxes), count))], -1)

    def embed_pictures(self, pictures: Sequence[Image.Image], count: int, seed: int) -> Tensor:
        own = [
            self.dino.pool(self.dino([p])[0], whole_views(count, seed + i)) for i, p in enumerate(pictures)
        ]
        return torch.cat([self.paired.embed_pictures(pictures, count, seed), torch.stack(own)], -1)

    def embed_appearance(self, photo: Image.Image, boxes: Tensor, tokens: Tokens) -> Tensor:
        if "appearance" not in tokens:
            return torch.zeros(len(boxes), self.dino.width)
        return self.dino.pool(tokens["appearance"], boxes / torch.tensor(photo.size * 2))
