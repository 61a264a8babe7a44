"""The pretrained networks at work on a photo. Nothing here is trained, or knows a classifier."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_area

from vocal.bank.embed import Wording
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.head import CALIBRATION, Head
from vocal.detectors.frozen.owl.head import OBJECTNESS_OFFSET
from vocal.detectors.frozen.owl.views import SMALL, View, reduced, views_of
from vocal.detectors.frozen.owl.windows import find_windows
from vocal.detectors.protocol import Hints
from vocal.detectors.tiles import uncut
from vocal.encoders.appearance import GRID, WithAppearance, for_words_alone
from vocal.encoders.build import build_encoder, encoder_key
from vocal.encoders.cached import cached_outputs, cached_tensor
from vocal.encoders.owl import Owl
from vocal.encoders.protocol import Encoder
from vocal.formats.photos import photo_digest
from vocal.language.common_nouns import common_nouns
from vocal.language.prompts import name_prompts
from vocal.params import EncoderParams, Precision, RegionParams
from vocal.support.cache import digest
from vocal.support.loading import loaded_once
from vocal.support.runtime import best_device

_BOXES, _EXTRA_BOXES = 100, 100
_LEFT_TO_TILES = 1.5 * SMALL
_PICTURES_PER_BATCH = 16


@dataclass(frozen=True)
class _OnReduced:
    """An `Encoder` that sees an example's photo as `views_of` gives it, so that one pass serves both."""

    inner: Encoder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def embed_regions(self, photo: Image.Image, boxes: Tensor) -> Tensor:
        return self.inner.embed_regions(small := reduced(photo), boxes * small.width / photo.width)

    def embed_augmented(self, photo: Image.Image, boxes: Tensor, count: int, seeds: Sequence[int]) -> Tensor:
        return self.inner.embed_augmented(
            small := reduced(photo), boxes * small.width / photo.width, count, seeds
        )


class Eyes:
    """The networks load when they are first needed, so a photo in the cache needs none."""

    def __init__(self, encoder: EncoderParams, regions: RegionParams, precision: Precision) -> None:
        self.encoder_params, self.regions, self._precision = encoder, regions, precision
        self._count = _BOXES + (_EXTRA_BOXES if regions.extra_boxes is None else regions.extra_boxes)

    @loaded_once
    def _owl(self) -> Owl:
        return Owl(self.regions.network, self.regions.image_size, self._count, self._precision)

    @loaded_once
    def _encoder(self) -> Encoder:
        return build_encoder(self.encoder_params, self._precision, lean=True)

    @loaded_once
    def key(self) -> str:
        return digest(self._owl.key, encoder_key(self.encoder_params, self._precision))

    @property
    def encoder(self) -> Encoder:
        return _OnReduced(self._encoder)

    @property
    def appearance_width(self) -> int:
        """So many of the encoder's last dimensions are DINOv2's."""
        return self._encoder.dino.width if isinstance(self._encoder, WithAppearance) else 0

    @property
    def has_default_encoder(self) -> bool:
        """Whether the shipped rivals and background are in its space. Its size of picture matters little."""
        default = EncoderParams()
        return self.encoder_params.model_copy(update={"image_size": default.image_size}) == default

    @loaded_once
    def wording(self) -> Wording:
        """One prompt for the encoder: three more gained under a point, at four times the time."""
        nouns = Head.load(CALIBRATION).centres[0][: len(common_nouns())] if self.has_default_encoder else None
        return Wording(lambda name: name_prompts(name)[:1], nouns, self._owl.queries)

    def tokens(self, view: View) -> tuple[Tensor, Tensor] | None:
        """DINOv2's last and middle layer, (grid, grid, width) each, if the encoder has one."""
        if not isinstance(self._encoder, WithAppearance):
            return None
        (tokens,) = cached_outputs(self._encoder.dino, [view.picture])
        last, middle = tokens.float().unflatten(0, (GRID, GRID)).chunk(2, -1)
        return last, middle

    def look_ahead(self, photos: Sequence[Image.Image], hints: Hints) -> None:
        if best_device().type != "cpu":
            self._run_batches([view for photo in photos for view in views_of(photo, hints.tiles)], hints)

    def look(self, photo: Image.Image, hints: Hints) -> PhotoFeatures:
        views = views_of(photo, hints.tiles)
        if len(views) > 1 and best_device().type != "cpu":
            self._run_batches(views, hints)
        boxes, objectness, embeddings = map(torch.cat, zip(*self._regions(views, hints), strict=True))
        windows = [torch.empty(0, 6)]
        for column, template in hints.templates.items():
            found = find_windows(views, self.tokens, template)
            windows.append(torch.column_stack([found, torch.full((len(found),), column)]))
        side = math.sqrt(photo.width * photo.height)
        return PhotoFeatures(boxes, objectness, embeddings, torch.cat(windows), side=side)

    def _regions(self, views: list[View], hints: Hints) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for view in views:
            (found,) = cached_outputs(self._owl, [view.picture])
            key = digest(self.key, hints.shown, photo_digest(view.picture))
            encoded = cached_tensor(key, partial(self._encoded, view, found[:, :4], hints))
            boxes = view.to_photo(found[:, :4])
            kept = uncut(boxes, view.window, views[0].window[2:]) & (boxes[:, 2:] > boxes[:, :2]).all(1)
            if view is not views[0]:
                kept &= kept.cumsum(0) <= self._count // 2
            elif len(views) > 1:
                kept &= box_area(found[:, :4]).sqrt() > _LEFT_TO_TILES
            embeddings = torch.cat([encoded, found[:, 5:].half()], 1)
            yield boxes[kept], (found[kept, 4] + OBJECTNESS_OFFSET).sigmoid(), embeddings[kept]

    def _encoded(self, view: View, shares: Tensor, hints: Hints) -> Tensor:
        return (
            self._encoder_for(hints)
            .embed_regions(view.picture, shares * torch.tensor(view.picture.size * 2))
            .half()
        )

    def _encoder_for(self, hints: Hints) -> Encoder:
        return self._encoder if hints.shown else for_words_alone(self._encoder)

    def _run_batches(self, views: list[View], hints: Hints) -> None:
        by_size: dict[int, list[Image.Image]] = {}
        for view in views:
            by_size.setdefault(max(view.picture.size), []).append(view.picture)
        for network in (self._owl, *self._encoder_for(hints).networks):
            for pictures in by_size.values():
                for start in range(0, len(pictures), _PICTURES_PER_BATCH):
                    cached_outputs(network, pictures[start : start + _PICTURES_PER_BATCH])
