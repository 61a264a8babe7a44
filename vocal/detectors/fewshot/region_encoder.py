"""The pretrained networks at work on photos. Nothing here is trained, or knows a classifier."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_area

from vocal.bank.embed import Wording
from vocal.detectors.cosine import scorer
from vocal.detectors.cosine.features import Proposals
from vocal.detectors.fewshot.settings import ViewSettings
from vocal.detectors.fewshot.views import picture_of, to_photo, to_shares, windows_of
from vocal.detectors.model import SearchPlan
from vocal.detectors.tiles import Window, uncut
from vocal.encoders import fine
from vocal.encoders.appearance import WithAppearance
from vocal.encoders.build import build_encoder, encoder_key
from vocal.encoders.cached import uncached
from vocal.encoders.dense import DenseEncoder
from vocal.encoders.owl import Owl
from vocal.encoders.protocol import Encoder, Tokens
from vocal.formats.lazy_photo import Photo
from vocal.language.common_nouns import common_nouns
from vocal.language.prompts import name_prompts
from vocal.params import EncoderParams, RegionParams
from vocal.support.cache import code_digest, digest
from vocal.support.loading import loaded_once
from vocal.support.runtime import Runtime

OBJECTNESS_OFFSET = 4.0  # from OWL-ViT's logit for "an object" to that of a probability
_BOXES, _EXTRA_BOXES = 100, 100

View = tuple[Window, Image.Image, Tensor, Tokens]  # with OWL-ViT's output and the encoder's


@dataclass(frozen=True, eq=False)
class RegionFeatures(Proposals):
    """An embedding is the encoder's (D), then OWL-ViT's (E) with its shift and scale."""

    views: Tensor  # (V, 4): the whole photo's window, then the tiles'
    maps: Tensor  # (V, G * G, 2 W): DINOv2's last and middle layer, or empty
    fine: Tensor  # (V, FINE_GRID * FINE_GRID, FINE_WIDTH), or empty
    paired: Tensor  # the whole photo's SigLIP tokens, or empty

    @property
    def windows(self) -> list[Window]:
        return list(map(tuple, self.views.tolist()))

    @property
    def side(self) -> float:
        """The root of the photo's area."""
        return math.sqrt(self.views[0, 2:].prod())

    @property
    def tokens(self) -> Tokens:
        """The whole photo's."""
        parts = {"paired": self.paired, "appearance": self.maps[:1].flatten(0, 1)}
        return {name: part for name, part in parts.items() if len(part)}


class RegionEncoder:
    """The networks load when they are first needed, so a photo in the cache needs none."""

    def __init__(
        self, encoder: EncoderParams, regions: RegionParams, runtime: Runtime, cached: bool = False
    ) -> None:
        self.params, self.regions, self.runtime, self._cached = encoder, regions, runtime, cached
        self._count = _BOXES + (_EXTRA_BOXES if regions.extra_boxes is None else regions.extra_boxes)
        self.fine = fine.FineNetwork(runtime)

    @loaded_once
    def owl(self) -> Owl:
        return Owl(self.regions.network, self.regions.image_size, self._count, self.runtime)

    @loaded_once
    def encoder(self) -> Encoder:
        return build_encoder(self.params, self.runtime, lean=True, cached=self._cached)

    @loaded_once
    def key(self) -> str:
        code = code_digest(__file__, str(Path(__file__).with_name("views.py")), str(fine.__file__))
        return digest(self.owl.key, encoder_key(self.params, self.runtime), code)

    @property
    def has_default_encoder(self) -> bool:
        """Whether the shipped rivals and background are in its space. Its size of picture matters little."""
        default = EncoderParams()
        return self.params.model_copy(update={"image_size": default.image_size}) == default

    @loaded_once
    def wording(self) -> Wording:
        """One prompt for the encoder: three more gained under a point, at four times the time."""
        nouns = None
        if self.has_default_encoder:
            nouns = scorer.CosineScorer.load(scorer.CALIBRATION).centres[0][: len(common_nouns())]
        return Wording(lambda name: name_prompts(name)[:1], nouns, self.owl.queries)

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[RegionFeatures]:
        grouped = [windows_of(photo.size, plan.tiles, plan.settings) for photo in photos]
        pairs = [(photo, window) for photo, listed in zip(photos, grouped, strict=True) for window in listed]
        pictures = [picture_of(photo.image, window, plan.settings) for photo, window in pairs]
        views = iter(self.encode([window for _, window in pairs], pictures, map(len, grouped), plan))
        return [self.pooled(list(islice(views, len(listed))), plan.settings) for listed in grouped]

    def encode(
        self, windows: list[Window], pictures: list[Image.Image], counts: Iterable[int], plan: SearchPlan
    ) -> list[View]:
        """For the views of some photos, of which each has one of `counts`."""
        encoder, run = uncached(self.encoder), self.runtime.in_batches
        paired = encoder.paired if isinstance(encoder, WithAppearance) else encoder
        on_tiles = plan.settings.encoder_on_tiles or not isinstance(paired, DenseEncoder)
        wanted = [on_tiles or not place for count in counts for place in range(count)]
        encoded = iter(self.encoder.encode(list(compress(pictures, wanted)), plan.appearance))
        tokens = [dict(next(encoded)) if one else {} for one in wanted]
        if plan.appearance and isinstance(encoder, WithAppearance):
            rest = iter(
                run(encoder.dino, [picture for picture, one in zip(pictures, wanted, strict=True) if not one])
            )
            for own, fine_map in zip(
                tokens, run(partial(self.fine, encoder.dino.processor), pictures), strict=True
            ):
                own |= {"fine": fine_map} | ({} if "appearance" in own else {"appearance": next(rest)})
        return list(zip(windows, pictures, run(self.owl, pictures), tokens, strict=True))

    def pooled(self, views: list[View], settings: ViewSettings) -> RegionFeatures:
        """From one photo's views, the whole first."""
        parts, size = [], views[0][0][2:]
        for place, (window, _, found, _) in enumerate(views):
            boxes = to_photo(found[:, :4], window)
            kept = uncut(boxes, window, size) & (boxes[:, 2:] > boxes[:, :2]).all(1)
            if place:
                kept &= kept.cumsum(0) <= int(settings.tile_share * self._count)
            elif len(views) > 1:
                kept &= box_area(found[:, :4]).sqrt() > settings.left_to_tiles * settings.small
            embeddings = torch.cat([self._embedded(views, place, found[:, :4]), found[:, 5:]], 1).half()
            parts.append((boxes[kept], (found[kept, 4] + OBJECTNESS_OFFSET).sigmoid(), embeddings[kept]))
        boxes, objectness, embeddings = map(torch.cat, zip(*parts, strict=True))
        maps, fine_maps = (
            torch.stack([tokens.get(name, torch.empty(0, 0)) for *_, tokens in views])
            for name in ("appearance", "fine")
        )
        windows, paired = torch.tensor([view[0] for view in views]), views[0][3].get("paired", torch.empty(0))
        return RegionFeatures(boxes, objectness, embeddings, windows, maps, fine_maps, paired)

    def _embedded(self, views: list[View], place: int, shares: Tensor) -> Tensor:
        """(N, D), for boxes (N, 4) in [0, 1] of one view."""
        (window, picture, _, tokens), (all_of_it, whole, _, whole_tokens) = views[place], views[0]
        if "paired" in tokens or "paired" not in whole_tokens:
            return self.encoder.embed_regions(picture, shares * torch.tensor(picture.size * 2), tokens)
        boxes = to_shares(to_photo(shares, window), all_of_it) * torch.tensor(whole.size * 2)
        encoder = uncached(self.encoder)
        if not isinstance(encoder, WithAppearance):
            return encoder.embed_regions(whole, boxes, whole_tokens)
        own = encoder.embed_appearance(picture, shares * torch.tensor(picture.size * 2), tokens)
        return torch.cat([encoder.paired.embed_regions(whole, boxes, whole_tokens), own], 1)
