"""From examples and negatives to the samples that heads are fitted on."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from statistics import median

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_iou

from vocal.bank.bank import Bank
from vocal.bank.embed import embed_example
from vocal.bank.support_set import EncodedExample, PhotoEncoder, SupportSet, encode_support, encoded
from vocal.classes import Example
from vocal.detectors.fewshot.region_encoder import RegionEncoder, RegionFeatures
from vocal.detectors.fewshot.samples import ALL_CLASSES, SAME_OBJECT_IOU, Samples, TrainingSet
from vocal.detectors.fewshot.scoring import shapes_of
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.fewshot.templates import template_of, whitening_of
from vocal.detectors.fewshot.views import picture_of, tiles_for
from vocal.detectors.model import Extract, SearchPlan
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.formats.photos import upright_size
from vocal.params import OWL_VIT
from vocal.support.cache import digest
from vocal.support.errors import warn_once
from vocal.support.tensor_files import load_tensors

BACKGROUND, BACKGROUND_KIND = Path(__file__).with_name("background.pt"), "background boxes"
_BACKGROUND_BOXES, _NEAR_BOXES, _TOKENS = 2000, 30_000, 5000  # in all, so that a fit's time is bounded
_TOKENS_A_PHOTO = 1024
_TOUCHING_IOU, _MEASURED_IOU = 0.1, 0.4
_FAINTEST_OBJECT = 0.04  # boxes that fall on an example by chance stay below it
_SHARPNESS = 4  # a box stands for an example by this power of their IoU
_EXAMPLES_MERGED, _EXAMPLES_MEASURED = 20, 100
_EDGE_PIXELS = 2
_load = cache(load_tensors)


@dataclass
class _Labels:
    """Those of one photo."""

    examples: list[int] = field(default_factory=list)
    negatives: list[tuple[int, EncodedExample]] = field(default_factory=list)  # with the class


def support_of(
    given: Given, base: Bank | None, networks: RegionEncoder, extract: Extract, settings: Settings
) -> tuple[SupportSet, int]:
    """With the number of tiles that its photos are searched in."""
    sizes = [math.sqrt(size.prod()) for c in given.classes if (size := _usual_size(c.examples)) is not None]
    tiles = networks.regions.tiles or tiles_for(sizes, settings.views)
    plan = SearchPlan(True, tiles, settings.views)

    @lru_cache(1)
    def extracted(photo: Photo) -> RegionFeatures:
        return extract([photo], plan)[0]

    @lru_cache(1)
    def whole(photo: Photo) -> Image.Image:
        return picture_of(photo.image, (0, 0, *photo.size), settings.views)

    def embed(photo: Photo, box: Tensor, seed: int) -> Tensor:
        scaled = box * whole(photo).width / photo.size[0]
        return embed_example(networks.encoder, whole(photo), scaled, extracted(photo).tokens, seed)

    def features(photo: Photo, framed: bool) -> dict[str, Tensor]:
        found = extract([photo], SearchPlan(True, 1, settings.views))[0] if framed else extracted(photo)
        return vars(found) | {"paired": torch.empty(0)}

    encoder = PhotoEncoder(digest(networks.key, plan.key), embed, features)
    return encode_support(given, base.support if base else None, encoder), tiles


def training_set(support: SupportSet, networks: RegionEncoder, tiles: int, settings: Settings) -> TrainingSet:
    classes = support.classes
    examples = [example for given in classes for example in encoded(given.examples)]
    labels = torch.tensor([i for i, given in enumerate(classes) for _ in given.examples], dtype=torch.long)
    photos: defaultdict[str, _Labels] = defaultdict(_Labels)
    for index, example in enumerate(examples):
        photos[example.key].examples.append(index)
    for class_id, listed in [*enumerate(c.negatives for c in classes), (ALL_CLASSES, support.negatives)]:
        for negative in encoded(listed):
            photos[negative.key].negatives.append((class_id, negative))
    if not photos:
        return TrainingSet(None, tiles, {}, None)

    features = {key: RegionFeatures(**support.photos[key]) for key in photos}
    sampler = _Sampler(networks, len(photos), len(examples))
    for key, own in photos.items():
        sampler.add(features[key], own, [examples[index] for index in own.examples])
    samples, templates = sampler.samples(labels), {}
    for class_id, given in enumerate(classes if networks.regions.templates else ()):
        boxed = [one for one in encoded(given.examples) if one.box][:_EXAMPLES_MERGED]
        noticed = sampler.noticed[(labels == class_id) & samples.example_shapes[:, 0].isfinite()]
        if (size := _usual_size(given.examples)) is not None and noticed.float().mean() < 0.5:
            parts = (
                (features[one.key], _completed(torch.tensor(one.corners), _size_of(one))) for one in boxed
            )
            if template := template_of(((f.windows, f.maps, box) for f, box in parts), size, settings):
                templates[class_id] = template
    return TrainingSet(samples, tiles, templates, sampler.usual_photo)


def _cut_sides(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """(..., 4): whether each side lies on the photo's edge, where the object may go on."""
    return (boxes - torch.tensor([0, 0, *size])) * torch.tensor([1, 1, -1, -1]) < _EDGE_PIXELS


def _completed(box: Tensor, size: tuple[int, int]) -> Tensor:
    """(4,): as far beyond the photo's edge as it takes to be square, if the edge cuts its shorter side."""
    sides, cut = box[2:] - box[:2], _cut_sides(box, size)
    lacking = (sides.max() - sides).repeat(2) * (cut & ~cut.roll(2))
    return box + lacking * torch.tensor([-1, -1, 1, 1])


def _usual_size(examples: Sequence[Example]) -> Tensor | None:
    """(2,): the median width and height of the boxed examples, as shares of their photos'."""
    shares = []
    for example in [example for example in examples if example.box][:_EXAMPLES_MEASURED]:
        size = _size_of(example)
        box = torch.tensor(example.box, dtype=torch.float32).clamp(min=0).minimum(torch.tensor(size * 2))
        shares.append((_completed(box, size).view(2, 2).diff(dim=0)[0] / torch.tensor(size)).tolist())
    return torch.tensor([median(sides) for sides in zip(*shares, strict=True)]) if shares else None


def _size_of(example: Example) -> tuple[int, int]:
    if example.labelled_size:
        return example.labelled_size
    return (
        upright_size(example.photo)
        if isinstance(example.photo, str | PathLike)
        else Photo.of(example.photo).size
    )


class _Sampler:
    """Gathers `Samples` photo by photo, keeping a bounded share of each."""

    def __init__(self, networks: RegionEncoder, photos: int, examples: int) -> None:
        self._networks, self._rows, self._random = networks, 0, torch.Generator().manual_seed(0)
        self._background, self._near = (
            max(4, _BACKGROUND_BOXES // photos),
            max(2, _NEAR_BOXES // max(1, examples)),
        )
        self._sizes: list[tuple[int, int]] = []
        self._tokens_a_photo = math.ceil(_TOKENS / photos)
        self._parts: defaultdict[str, list[Tensor]] = defaultdict(list)
        self._shapes, self._margins = (
            torch.full((examples, 2), torch.nan),
            torch.full((examples, 4), torch.nan),
        )
        self.noticed = torch.zeros(examples, dtype=torch.bool)  # by OWL-ViT, as an object

    @property
    def usual_photo(self) -> tuple[int, int] | None:
        return sorted(self._sizes, key=math.prod)[len(self._sizes) // 2] if self._sizes else None

    def add(self, features: RegionFeatures, labels: _Labels, examples: list[EncodedExample]) -> None:
        framed, tokens = bool(examples) and examples[0].box is None, None
        boxes = torch.tensor([one.corners for one in examples]).view(-1, 4)
        self._appearance = features.maps.shape[2] // 2
        if not framed:
            self._sizes.append(features.windows[0][2:])
            if self._appearance:
                drawn = torch.randperm(
                    features.maps.shape[:2].numel(), generator=torch.Generator().manual_seed(0)
                )
                tokens = features.maps.flatten(0, 1)[drawn[:_TOKENS_A_PHOTO], : self._appearance]
        overlaps = box_iou(features.boxes, boxes)
        barred = _barred(features, labels.negatives)
        denials = torch.tensor([(i, bool(one.box)) for i, one in labels.negatives], dtype=torch.long).view(
            -1, 2
        )
        kept = self._chosen(features, overlaps, barred, denials[:, 1].bool())
        found, overlaps, ids = (
            features.boxes[kept],
            overlaps[kept],
            torch.tensor(labels.examples, dtype=torch.long),
        )

        best = overlaps.amax(0) if len(found) else torch.zeros(len(ids))
        shares = (overlaps >= best.clamp(_TOUCHING_IOU, SAME_OBJECT_IOU)) * overlaps**_SHARPNESS
        shares /= shares.sum(0).clamp(min=1e-12)
        self.noticed[ids] = (
            (overlaps > _MEASURED_IOU) & (features.objectness[kept, None] > _FAINTEST_OBJECT)
        ).any(0)
        if not framed:
            theirs = shares.T @ found
            margins = (boxes - theirs) / (theirs[:, 2:] - theirs[:, :2]).clamp(min=1).repeat(1, 2)
            self._margins[ids] = margins.where(best[:, None] > _MEASURED_IOU, torch.nan)
            self._shapes[ids] = shapes_of(boxes, features.side)
        if tokens is not None:
            drawn = torch.randperm(len(tokens), generator=self._random)[: self._tokens_a_photo]
            self._extend(tokens=normalize(tokens[drawn].float()))

        rows, columns = (overlaps >= _TOUCHING_IOU).nonzero().T
        wrong, negative = barred[kept].nonzero().T
        self._extend(
            pairs=torch.stack([self._rows + rows, ids[columns]], 1),
            overlaps=overlaps[rows, columns],
            shares=shares[rows, columns],
            negatives=torch.column_stack([self._rows + wrong, denials[negative]]),
        )
        self._add_rows(
            features.embeddings[kept], features.objectness[kept], shapes_of(found, features.side), False
        )

    def samples(self, classes: Tensor) -> Samples:
        if self._networks.has_default_encoder and self._networks.regions.network == OWL_VIT:
            shipped = _load(BACKGROUND, BACKGROUND_KIND, 1)
            self._add_rows(shipped["embeddings"], shipped["objectness"], shipped["shapes"], True)
        parts = {name: torch.cat(listed) for name, listed in self._parts.items()}
        width, appearance = self._networks.encoder.width, self._appearance
        # Cut-outs have no scene, so the boxes at hand stand in for its tokens.
        tokens = parts.pop("tokens", parts["embeddings"][:, width - appearance : width].float())
        whitening = torch.vstack(whitening_of(tokens)) if appearance else torch.zeros(1, 0)
        return Samples(
            **parts, classes=classes, example_shapes=self._shapes, margins=self._margins, whitening=whitening
        )

    def _chosen(self, features: RegionFeatures, overlaps: Tensor, barred: Tensor, boxed: Tensor) -> Tensor:
        """(N,): the boxes nearest each example, those on a negative, and a draw that favours objects."""
        kept = barred[:, boxed].any(1)
        values, rows = overlaps.topk(min(self._near, len(overlaps)), dim=0)
        kept[rows[values >= _TOUCHING_IOU]] = True
        race = torch.empty(len(kept)).exponential_(generator=self._random) / features.objectness
        kept[race.argsort()[: self._background]] = True
        return kept

    def _add_rows(self, embeddings: Tensor, objectness: Tensor, shapes: Tensor, foreign: bool) -> None:
        self._extend(embeddings=embeddings, objectness=objectness, shapes=shapes)
        self._extend(foreign=torch.full((len(shapes),), foreign))
        self._rows += len(shapes)

    def _extend(self, **parts: Tensor) -> None:
        for name, part in parts.items():
            self._parts[name].append(part)


def _barred(features: RegionFeatures, negatives: list[tuple[int, EncodedExample]]) -> Tensor:
    """(N, L): whether each box is what each negative means. One without a box means the whole photo."""
    barred = torch.ones(len(features.boxes), len(negatives), dtype=torch.bool)
    for column, (_, negative) in enumerate(negatives):
        if negative.box and len(features.boxes):
            overlaps = box_iou(features.boxes, torch.tensor([negative.corners]))[:, 0]
            barred[:, column] = overlaps >= overlaps.max().clamp(_TOUCHING_IOU, SAME_OBJECT_IOU)
            if not barred[:, column].any():
                warn_once(
                    f"the negative {negative.label} lies on no box that the detector sees, and has no effect"
                )
    return barred
