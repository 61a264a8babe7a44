"""An encoder that embeds each region as a picture of its own."""

from collections.abc import Sequence
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.transforms import v2

from vocal.encoders.cached import cached_text_embeddings
from vocal.encoders.protocol import Tokens
from vocal.encoders.towers import Towers
from vocal.support.runtime import Runtime

_BATCH_SIZE = 32
_CONTEXT = 1.2
_VIEW_PIXELS = 256
_AUGMENT = v2.Compose(
    [
        v2.RandomResizedCrop(_VIEW_PIXELS, scale=(0.8, 1), interpolation=v2.InterpolationMode.BICUBIC),
        v2.RandomHorizontalFlip(),
        v2.RandomApply([v2.ColorJitter(0.2, 0.2, 0.2, 0.05)], p=0.8),
    ]
)


def crop_square(photo: Image.Image, box: Tensor) -> Image.Image:
    """The box (4,) with some context, squared on its longer side and cut to the photo."""
    centre, half = (box[:2] + box[2:]) / 2, ((box[2:] - box[:2]).max() * _CONTEXT / 2).clamp(min=1)
    size = torch.tensor(photo.size)
    left, top = (centre - half).floor().clamp(min=0).minimum(size - 1).tolist()
    right, bottom = (centre + half).ceil().clamp(min=1).minimum(size).tolist()
    return photo.crop((left, top, right, bottom))


def _views(picture: Image.Image, count: int, seed: int) -> list[Image.Image]:
    with torch.random.fork_rng(devices=[]):  # torchvision draws from the global generator
        torch.default_generator.manual_seed(seed)
        return [_AUGMENT(picture) for _ in range(count)]


class CropEncoder:
    """An `Encoder` for any pair of towers. `cache_key` must change whenever their output would."""

    def __init__(self, towers: Towers, identity: str, runtime: Runtime, cache_key: str) -> None:
        self.identity = identity
        self._towers = towers
        self._runtime = runtime
        self._cache_key = cache_key

    @cached_property
    def width(self) -> int:
        return self._run_texts(["a"]).shape[1]

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        if not texts:
            return torch.empty(0, self.width)
        return cached_text_embeddings(self._cache_key, texts, self._run_texts)

    def encode(self, photos: Sequence[Image.Image], appearance: bool = True) -> list[Tokens]:
        return [{} for _ in photos]

    def embed_regions(self, photo: Image.Image, boxes: Tensor, tokens: Tokens) -> Tensor:
        return self._run_pictures([crop_square(photo, box) for box in boxes])

    def embed_augmented(
        self, photo: Image.Image, boxes: Tensor, tokens: Tokens, count: int, seeds: Sequence[int]
    ) -> Tensor:
        pairs = zip(boxes, seeds, strict=True)
        views = [view for box, seed in pairs for view in _views(crop_square(photo, box), count, seed)]
        return self._run_pictures(views).view(len(boxes), count, self.width)

    def embed_pictures(self, pictures: Sequence[Image.Image], count: int, seed: int) -> Tensor:
        views = []
        for index, picture in enumerate(pictures):
            views += [picture, *_views(picture, count, seed + index)]
        return self._run_pictures(views).view(len(pictures), 1 + count, self.width)

    @torch.no_grad()
    def _run_texts(self, texts: list[str]) -> Tensor:
        with self._runtime.autocast():
            embeddings = self._towers.texts(texts)
        return normalize(embeddings.float().cpu(), dim=-1)

    @torch.no_grad()
    def _run_pictures(self, pictures: list[Image.Image]) -> Tensor:
        parts = [torch.empty(0, self.width)]
        for start in range(0, len(pictures), _BATCH_SIZE):
            with self._runtime.autocast():
                parts.append(self._towers.pictures(pictures[start : start + _BATCH_SIZE]).float().cpu())
        return normalize(torch.cat(parts), dim=-1)
