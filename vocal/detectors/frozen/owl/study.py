"""Looking at the examples' photos, once, for all that a head is fitted on."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from statistics import median

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_iou

from vocal.bank.bank import Template
from vocal.bank.examples import boxes_in, examples_key, in_one_photo, opened, photo_key, placed, source_of
from vocal.classes import Example, GivenClass
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.owl.evidence import ALL_CLASSES, SAME_OBJECT_IOU, Evidence
from vocal.detectors.frozen.owl.eyes import Eyes
from vocal.detectors.frozen.owl.head import shapes_of
from vocal.detectors.frozen.owl.views import tiles_for, views_of
from vocal.detectors.frozen.owl.windows import template_of, whitening_of
from vocal.detectors.protocol import Hints
from vocal.formats.photos import upright_size
from vocal.params import OWL_VIT
from vocal.support.errors import warn_once
from vocal.support.memo import remembered
from vocal.support.progress import progress
from vocal.support.tensor_files import load_tensors

BACKGROUND, BACKGROUND_KIND = Path(__file__).with_name("background.pt"), "background boxes"
_BACKGROUND_BOXES, _NEAR_BOXES, _TOKENS = 2000, 30_000, 5000  # in all, so that a fit's time is bounded
_TOKENS_A_PHOTO = 1024
_TOUCHING_IOU, _MEASURED_IOU = 0.1, 0.4
_FAINTEST_OBJECT = 0.04  # boxes that fall on an example by chance stay below it
_SHARPNESS = 4  # a box stands for an example by this power of their IoU
_EXAMPLES_MERGED, _EXAMPLES_MEASURED = 20, 100
_EDGE_PIXELS = 2


@dataclass
class _Photo:
    """What the user says about one photo."""

    examples: list[int] = field(default_factory=list)
    negatives: list[tuple[int, Example]] = field(default_factory=list)  # with the class


def study(
    eyes: Eyes, classes: Sequence[GivenClass], negatives: Sequence[Example]
) -> tuple[Evidence | None, Hints]:
    """`negatives` show none of the classes."""
    examples = [example for given in classes for example in given.examples]
    labels = torch.tensor([i for i, given in enumerate(classes) for _ in given.examples], dtype=torch.long)
    photos: defaultdict[object, _Photo] = defaultdict(_Photo)
    for index, example in enumerate(examples):
        photos[source_of(example), example.box is None].examples.append(index)
    for class_id, listed in [*enumerate(given.negatives for given in classes), (ALL_CLASSES, negatives)]:
        for negative in listed:
            photos[source_of(negative), False].negatives.append((class_id, negative))
    if not photos:
        return None, Hints(shown=False, tiles=eyes.regions.tiles or 1)

    sizes = {i: size for i, given in enumerate(classes) if (size := _usual_size(given.examples)) is not None}
    tiles = eyes.regions.tiles or tiles_for([math.sqrt(size.prod()) for size in sizes.values()])
    notes = _Notes(eyes, len(photos), len(examples))
    for said in progress(photos.values(), "Looking at the examples"):
        notes.add(said, [examples[index] for index in said.examples], tiles)
    evidence = notes.evidence(labels)

    templates = {}
    for class_id, size in sizes.items() if eyes.regions.templates else ():
        boxed = (labels == class_id) & evidence.example_shapes[:, 0].isfinite()
        missed = notes.noticed[boxed].float().mean() < 0.5
        merged = [example for example in classes[class_id].examples if example.box][:_EXAMPLES_MERGED]
        key = examples_key(merged), tuple(size.tolist()), tiles
        if missed and (template := remembered(partial(_template, eyes, merged, size, tiles), *key)):
            templates[class_id] = template
    return evidence, Hints(True, templates, tiles, notes.usual_photo)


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
        size = example.labelled_size or remembered(partial(_photo_size, example), "size", photo_key(example))
        box = torch.tensor(example.box, dtype=torch.float32).clamp(min=0).minimum(torch.tensor(size * 2))
        shares.append((_completed(box, size).view(2, 2).diff(dim=0)[0] / torch.tensor(size)).tolist())
    return torch.tensor([median(sides) for sides in zip(*shares, strict=True)]) if shares else None


def _photo_size(example: Example) -> tuple[int, int]:
    return upright_size(example.photo) if isinstance(example.photo, str | PathLike) else opened(example).size


def _template(eyes: Eyes, examples: list[Example], size: Tensor, tiles: int) -> Template | None:
    boxed = map(placed, examples)
    return template_of(
        ((views_of(photo, tiles), _completed(box, photo.size)) for photo, box in boxed), eyes.tokens, size
    )


def _glance(eyes: Eyes, picture: Example, tiles: int) -> tuple[tuple[int, int], PhotoFeatures, Tensor | None]:
    """A photo's size, its boxes, and some of DINOv2's tokens in a random order."""
    photo, tokens = opened(picture), None
    seen, layers = eyes.look(photo, Hints(tiles=tiles)), map(eyes.tokens, views_of(photo, tiles))
    if found := [last.flatten(0, 1) for last, _ in filter(None, layers)]:
        drawn = torch.randperm(sum(map(len, found)), generator=torch.Generator().manual_seed(0))
        tokens = torch.cat(found)[drawn[:_TOKENS_A_PHOTO]].half()
    return photo.size, seen, tokens


class _Notes:
    """Gathers `Evidence` photo by photo, keeping a bounded share of each."""

    def __init__(self, eyes: Eyes, photos: int, examples: int) -> None:
        self._eyes, self._rows, self._random = eyes, 0, torch.Generator().manual_seed(0)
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

    def add(self, said: _Photo, examples: list[Example], tiles: int) -> None:
        first = examples[0] if examples else said.negatives[0][1]
        if framed := bool(examples) and first.box is None:
            photo, boxes = in_one_photo(examples)
            size, seen, tokens = photo.size, self._eyes.look(photo, Hints()), None
        else:
            glance = partial(_glance, self._eyes, first, tiles)
            size, seen, tokens = remembered(glance, "glance", photo_key(first), tiles)
            boxes = boxes_in(size, examples) if examples else torch.empty(0, 4)
            self._sizes.append(size)
        overlaps = box_iou(seen.boxes, boxes)
        barred = _barred(seen, said.negatives, size)
        denials = torch.tensor([(i, bool(one.box)) for i, one in said.negatives], dtype=torch.long).view(
            -1, 2
        )
        kept = self._chosen(seen, overlaps, barred, denials[:, 1].bool())
        found, overlaps, ids = seen.boxes[kept], overlaps[kept], torch.tensor(said.examples, dtype=torch.long)

        best = overlaps.amax(0) if len(found) else torch.zeros(len(ids))
        shares = (overlaps >= best.clamp(_TOUCHING_IOU, SAME_OBJECT_IOU)) * overlaps**_SHARPNESS
        shares /= shares.sum(0).clamp(min=1e-12)
        self.noticed[ids] = (
            (overlaps > _MEASURED_IOU) & (seen.objectness[kept, None] > _FAINTEST_OBJECT)
        ).any(0)
        if not framed:
            theirs = shares.T @ found
            margins = (boxes - theirs) / (theirs[:, 2:] - theirs[:, :2]).clamp(min=1).repeat(1, 2)
            self._margins[ids] = margins.where(best[:, None] > _MEASURED_IOU, torch.nan)
            self._shapes[ids] = shapes_of(boxes, seen.side)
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
        self._add_rows(seen.embeddings[kept], seen.objectness[kept], shapes_of(found, seen.side), False)

    def evidence(self, classes: Tensor) -> Evidence:
        if self._eyes.has_default_encoder and self._eyes.regions.network == OWL_VIT:
            shipped = remembered(partial(load_tensors, BACKGROUND, BACKGROUND_KIND, 1), BACKGROUND)
            self._add_rows(shipped["embeddings"], shipped["objectness"], shipped["shapes"], True)
        parts = {name: torch.cat(listed) for name, listed in self._parts.items()}
        width, appearance = self._eyes.encoder.width, self._eyes.appearance_width
        # Cut-outs have no scene, so the boxes at hand stand in for its tokens.
        tokens = parts.pop("tokens", parts["embeddings"][:, width - appearance : width].float())
        whitening = torch.vstack(whitening_of(tokens)) if appearance else torch.zeros(1, 0)
        return Evidence(
            **parts, classes=classes, example_shapes=self._shapes, margins=self._margins, whitening=whitening
        )

    def _chosen(self, seen: PhotoFeatures, overlaps: Tensor, barred: Tensor, boxed: Tensor) -> Tensor:
        """(N,): the boxes nearest each example, those on a negative, and a draw that favours objects."""
        kept = barred[:, boxed].any(1)
        values, rows = overlaps.topk(min(self._near, len(overlaps)), dim=0)
        kept[rows[values >= _TOUCHING_IOU]] = True
        race = torch.empty(len(kept)).exponential_(generator=self._random) / seen.objectness
        kept[race.argsort()[: self._background]] = True
        return kept

    def _add_rows(self, embeddings: Tensor, objectness: Tensor, shapes: Tensor, foreign: bool) -> None:
        self._extend(embeddings=embeddings, objectness=objectness, shapes=shapes)
        self._extend(foreign=torch.full((len(shapes),), foreign))
        self._rows += len(shapes)

    def _extend(self, **parts: Tensor) -> None:
        for name, part in parts.items():
            self._parts[name].append(part)


def _barred(seen: PhotoFeatures, negatives: list[tuple[int, Example]], size: tuple[int, int]) -> Tensor:
    """(N, L): whether each box is what each negative means. One without a box means the whole photo."""
    barred = torch.ones(len(seen.boxes), len(negatives), dtype=torch.bool)
    for column, (_, negative) in enumerate(negatives):
        if negative.box and len(seen.boxes):
            overlaps = box_iou(seen.boxes, boxes_in(size, [negative]))[:, 0]
            barred[:, column] = overlaps >= overlaps.max().clamp(_TOUCHING_IOU, SAME_OBJECT_IOU)
            if not barred[:, column].any():
                warn_once(
                    f"the negative {negative.label} lies on no box that the detector sees, and has no effect"
                )
    return barred
