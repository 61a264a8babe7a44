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
from vocal.bank.overlaps import overlaps_in
from vocal.bank.support_set import EncodedExample, Features, PhotoEncoder, SupportSet, encode_support, encoded
from vocal.classes import Example
from vocal.detectors.fewshot.crop_features import PhotoCrops
from vocal.detectors.fewshot.fitting.dense_fit import BoxedExample
from vocal.detectors.fewshot.fitting.example_features import example_features
from vocal.detectors.fewshot.fitting.samples import ALL_CLASSES, SAME_OBJECT_IOU, Samples, TrainingSet
from vocal.detectors.fewshot.fitting.smaller_copies import in_original, with_copies
from vocal.detectors.fewshot.region_encoder import RegionEncoder, RegionFeatures
from vocal.detectors.fewshot.scoring import shapes_of
from vocal.detectors.fewshot.settings import Settings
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
_BACKGROUND_BOXES, _NEAR_BOXES, _TOKENS = 2000, 30_000, 4000  # in all, so that a fit's time is bounded
_TOKENS_A_PHOTO = 1024
_TOUCHING_IOU, _MEASURED_IOU = 0.1, 0.4
_ROWS = "boxes", "objectness", "embeddings"
_COPY_WEIGHT = 0.1  # of a box in a smaller copy, where look-alikes are hard to tell apart
_SHARPNESS = 4  # a box stands for an example by this power of their IoU
_EXAMPLES_MEASURED = 100
_EDGE_PIXELS = 2
_load = cache(load_tensors)


@dataclass
class _Labels:
    """Those of one photo."""

    examples: list[int] = field(default_factory=list)
    negatives: list[tuple[int, EncodedExample]] = field(default_factory=list)  # with the class


def support_of(
    given: Given,
    base: Bank | None,
    networks: RegionEncoder,
    extract: Extract,
    settings: Settings,
    tiles: int | None,
) -> tuple[SupportSet, int]:
    """With the number of tiles that its photos are searched in, which follows the examples unless given."""
    sizes = [math.sqrt(size.prod()) for c in given.classes if (size := _usual_size(c.examples)) is not None]
    tiles = tiles or tiles_for(sizes, settings.views)
    plan = SearchPlan(True, tiles, settings.views)

    @lru_cache(1)
    def extracted(photo: Photo) -> RegionFeatures:
        return extract([photo], plan)[0]

    @lru_cache(1)
    def whole(photo: Photo) -> Image.Image:
        return picture_of(photo.image, (0, 0, *photo.size), settings.views)

    crops = lru_cache(1)(lambda photo: PhotoCrops(photo.image, networks.runtime.device))

    def embed(photo: Photo, box: Tensor, seed: int) -> Tensor:
        scaled = box * whole(photo).width / photo.size[0]
        return embed_example(networks.encoder, whole(photo), scaled, extracted(photo).tokens, seed)

    def features(photo: Photo, framed: bool) -> Features:
        found = extract([photo], SearchPlan(True, 1, settings.views))[0] if framed else extracted(photo)
        rows = {name: getattr(found, name) for name in _ROWS} | {"copied": torch.zeros(len(found.boxes))}
        if settings.views.smaller_copies and tiles == 1 and not framed:
            (more,) = extract([copies := with_copies(photo, settings.views)], plan)
            kept, boxes = in_original(more.boxes, copies.size, photo.size)
            added = {name: getattr(more, name)[kept] for name in _ROWS} | {
                "boxes": boxes,
                "copied": torch.ones(len(boxes)),
            }
            rows = {name: torch.cat([rows[name], added[name]]) for name in rows}
        return _shuffled(rows, found, framed)

    def box_features(photo: Photo, box: Tensor, detailed: bool) -> Features:
        found = extracted(photo)
        if not found.maps.numel():
            return {}
        return example_features(found, box, detailed, settings.dense) | crops(photo).of_example(box, detailed)

    encoder = PhotoEncoder(
        digest(networks.key, plan.key, settings.dense), embed, features, box_features, _thinned
    )
    return encode_support(given, base.support if base else None, encoder), tiles


def _shuffled(rows: Features, found: RegionFeatures, framed: bool) -> Features:
    """Proposals and DINOv2's tokens in a random order, in which objects tend to come first."""
    random, tokens = torch.Generator().manual_seed(0), found.maps.flatten(0, 1)
    order = (torch.empty(len(rows["boxes"])).exponential_(generator=random) / rows["objectness"]).argsort()
    return {name: part[order] for name, part in rows.items()} | {
        "tokens": tokens[torch.randperm(len(tokens), generator=random)[: 0 if framed else _TOKENS_A_PHOTO]],
        "size": found.views[0, 2:].clone(),
    }


def _thinned(features: Features, boxes: Tensor, photos: int, examples: int) -> Features:
    """The proposals nearest each of the boxes (K, 4), and the photo's share of other proposals and tokens."""
    kept = torch.arange(len(features["boxes"])) < max(4, _BACKGROUND_BOXES // photos)
    near = min(len(kept), max(2, _NEAR_BOXES // max(1, examples)))
    values, rows = box_iou(features["boxes"], boxes).topk(near, dim=0)
    kept[rows[values >= _TOUCHING_IOU]] = True
    tokens = features["tokens"][: math.ceil(_TOKENS / photos)].clone()
    return features | {name: features[name][kept] for name in (*_ROWS, "copied")} | {"tokens": tokens}


def training_set(support: SupportSet, networks: RegionEncoder, tiles: int) -> TrainingSet:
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
        return TrainingSet(None, tiles, None)

    sampler = _Sampler(networks, len(examples))
    for key, own in sorted(photos.items()):
        sampler.add(support.photos[key], own, [examples[index] for index in own.examples])
    boxed = {
        index: BoxedExample(
            one.key, torch.tensor(one.corners), math.sqrt(math.prod(_size_of(one))), one.features
        )
        for index, one in enumerate(examples)
        if one.features
    }
    refused = [(i, one.features) for own in photos.values() for i, one in own.negatives if one.features]
    return TrainingSet(
        sampler.samples(labels), tiles, sampler.usual_photo, boxed, refused, overlaps_in(classes)
    )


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
    """Gathers `Samples` photo by photo."""

    def __init__(self, networks: RegionEncoder, examples: int) -> None:
        self._networks, self._rows = networks, 0
        self._sizes: list[tuple[int, int]] = []
        self._parts: defaultdict[str, list[Tensor]] = defaultdict(list)
        self._shapes, self._margins = (torch.full((examples, width), torch.nan) for width in (2, 4))
        self._best = torch.zeros(examples)

    @property
    def usual_photo(self) -> tuple[int, int] | None:
        return sorted(self._sizes, key=math.prod)[len(self._sizes) // 2] if self._sizes else None

    def add(self, features: Features, labels: _Labels, examples: list[EncodedExample]) -> None:
        framed, found = bool(examples) and examples[0].box is None, features["boxes"]
        boxes, side = (
            torch.tensor([one.corners for one in examples]).view(-1, 4),
            features["size"].prod().sqrt(),
        )
        overlaps, barred = box_iou(found, boxes), _barred(found, labels.negatives)
        denials = torch.tensor([(i, bool(one.box)) for i, one in labels.negatives], dtype=torch.long)
        ids = torch.tensor(labels.examples, dtype=torch.long)

        best = overlaps.amax(0) if len(found) else torch.zeros(len(ids))
        shares = (overlaps >= best.clamp(_TOUCHING_IOU, SAME_OBJECT_IOU)) * overlaps**_SHARPNESS
        shares *= _COPY_WEIGHT ** features["copied"][:, None]
        shares /= shares.sum(0).clamp(min=1e-12)
        if not framed:
            theirs = shares.T @ found
            margins = (boxes - theirs) / (theirs[:, 2:] - theirs[:, :2]).clamp(min=1).repeat(1, 2)
            self._margins[ids] = margins.where(best[:, None] > _MEASURED_IOU, torch.nan)
            self._shapes[ids] = shapes_of(boxes, side)
            self._sizes.append(tuple(features["size"].tolist()))
        self._best[ids] = best

        rows, columns = (overlaps >= _TOUCHING_IOU).nonzero().T
        wrong, negative = barred.nonzero().T
        self._extend(
            pairs=torch.stack([self._rows + rows, ids[columns]], 1),
            overlaps=overlaps[rows, columns],
            shares=shares[rows, columns],
            negatives=torch.column_stack([self._rows + wrong, denials.view(-1, 2)[negative]]),
            tokens=features["tokens"],
        )
        self._add_rows(features["embeddings"], features["objectness"], shapes_of(found, side), False)

    def samples(self, classes: Tensor) -> Samples:
        if self._networks.has_default_encoder and self._networks.regions.network == OWL_VIT:
            shipped = _load(BACKGROUND, BACKGROUND_KIND, 1)
            self._add_rows(shipped["embeddings"], shipped["objectness"], shipped["shapes"], True)
        parts = {name: torch.cat(listed) for name, listed in self._parts.items()}
        width, appearance = self._networks.encoder.width, parts["tokens"].shape[1] // 2
        # Cut-outs have no scene, so the boxes at hand stand in for its tokens.
        tokens = (
            parts["tokens"] if len(parts["tokens"]) else parts["embeddings"][:, width - appearance : width]
        )
        whitening = (
            _whitening_of(normalize(tokens[:, :appearance].float())) if appearance else torch.zeros(1, 0)
        )
        return Samples(
            **parts,
            classes=classes,
            example_shapes=self._shapes,
            margins=self._margins,
            best_overlaps=self._best,
            whitening=whitening,
        )

    def _add_rows(self, embeddings: Tensor, objectness: Tensor, shapes: Tensor, foreign: bool) -> None:
        self._extend(embeddings=embeddings, objectness=objectness, shapes=shapes)
        self._extend(foreign=torch.full((len(shapes),), foreign))
        self._rows += len(shapes)

    def _extend(self, **parts: Tensor) -> None:
        for name, part in parts.items():
            self._parts[name].append(part)


def _whitening_of(tokens: Tensor) -> Tensor:
    """(N, W) -> (1 + W, W): the mean, then the axes, each shrunk by its spread."""
    variances, axes = torch.linalg.eigh(tokens.T.cov(correction=0))
    return torch.vstack([tokens.mean(0), axes / (variances.clamp(min=0) + variances.mean() + 1e-12).sqrt()])


def _barred(boxes: Tensor, negatives: list[tuple[int, EncodedExample]]) -> Tensor:
    """(N, L): whether each box is what each negative means. One without a box means the whole photo."""
    barred = torch.ones(len(boxes), len(negatives), dtype=torch.bool)
    for column, (_, negative) in enumerate(negatives):
        if negative.box and len(boxes):
            overlaps = box_iou(boxes, torch.tensor([negative.corners]))[:, 0]
            barred[:, column] = overlaps >= overlaps.max().clamp(_TOUCHING_IOU, SAME_OBJECT_IOU)
            if not barred[:, column].any():
                warn_once(
                    f"the negative {negative.label} lies on no box that the detector sees, and has no effect"
                )
    return barred
