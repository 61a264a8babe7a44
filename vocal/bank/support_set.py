"""The support set: classes with their examples and negatives, as features in place of photos.

A bank keeps it, so that more can be added later and all fitted again.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from vocal.bank.examples import boxes_in, placed
from vocal.classes import Example, GivenClass
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo, identity_of
from vocal.support.cache import digest
from vocal.support.memory_cache import remembered
from vocal.support.progress import progress

Features = dict[str, Tensor]
_DETAILED = 24  # examples of a class; this bounds the size of a bank


@dataclass(frozen=True)
class EncodedExample(Example):
    """An example or a negative whose `photo` is only the file's name."""

    key: str = ""  # of its photo, in `SupportSet.photos`
    corners: tuple[float, ...] | None = None  # its box as the networks saw it; None for a whole negative
    embeddings: Tensor | None = field(default=None, compare=False)  # (V, D) for an example: its views
    features: Features = field(default_factory=dict, compare=False)  # the detector's own, of its box


@dataclass(frozen=True)
class SupportSet:
    classes: list[GivenClass]  # whose examples and negatives are `EncodedExample`s
    negatives: list[Example]  # of all classes
    photos: dict[str, Features]  # what the detector keeps of each photo

    def only(self, class_ids: list[int], names: list[str]) -> "SupportSet":
        classes = [replace(self.classes[i], name=name) for i, name in zip(class_ids, names, strict=True)]
        used = {one.key for one in encoded(pictures_in(Given(classes, self.negatives)))}
        return SupportSet(classes, self.negatives, {k: v for k, v in self.photos.items() if k in used})

    def packed(self) -> dict[str, Any]:
        def listed(examples: list[Example]) -> list[dict[str, Any]]:
            return list(map(vars, examples))

        classes = [vars(c) | {key: listed(getattr(c, key)) for key in _PICTURES} for c in self.classes]
        return {"classes": classes, "negatives": listed(self.negatives), "photos": self.photos}

    @classmethod
    def unpacked(cls, content: dict[str, Any]) -> "SupportSet":
        def listed(rows: list[dict[str, Any]]) -> list[Example]:
            return [EncodedExample(**row) for row in rows]

        classes = [GivenClass(**c | {key: listed(c[key]) for key in _PICTURES}) for c in content["classes"]]
        return cls(classes, listed(content["negatives"]), content["photos"])


_PICTURES = ("examples", "negatives")


def encoded(examples: Sequence[Example]) -> list[EncodedExample]:
    """Those of a `SupportSet`, under their type."""
    return cast(list[EncodedExample], examples)


def pictures_in(given: Given) -> list[Example]:
    return [one for entry in given.classes for one in entry.examples + entry.negatives] + given.negatives


def embeddings_of(given: GivenClass, width: int) -> Tensor:
    """(K, V, D), for a class of a `SupportSet`."""
    rows = [one.embeddings for one in encoded(given.examples) if one.embeddings is not None]
    return torch.stack(rows) if rows else torch.empty(0, 1, width)


@dataclass(frozen=True)
class PhotoEncoder:
    """What a detector computes of a support photo."""

    key: str  # changes whenever the results would
    embed: Callable[[Photo, Tensor, int], Tensor]  # a box (1, 4) and a seed -> its views (V, D)
    features: Callable[[Photo, bool], Features] = lambda photo, framed: {}
    # Of a box (4,). Those `detailed` add tensors of several dimensions, which are kept for few examples.
    box_features: Callable[[Photo, Tensor, bool], Features] = lambda photo, box, detailed: {}
    # What to keep of a photo's features, given its boxes (K, 4) and the numbers of all photos and all boxes.
    # With larger numbers it must keep a part of that, so that adding later equals giving all at once.
    thinned: Callable[[Features, Tensor, int, int], Features] = lambda features, boxes, photos, count: (
        features
    )


def encode_support(given: Given, stored: SupportSet | None, encoder: PhotoEncoder) -> SupportSet:
    """Each new photo is opened once. `stored` has the photos of the examples that are encoded already."""
    groups: defaultdict[tuple[object, bool], list[tuple[Example, bool]]] = defaultdict(list)
    examples = [one for entry in given.classes for one in entry.examples]
    negatives = [one for entry in given.classes for one in entry.negatives] + given.negatives
    boxes: defaultdict[str, list[tuple[float, ...]]] = defaultdict(list)
    for listed, positive in ((examples, True), (negatives, False)):
        for one in listed:
            if not isinstance(one, EncodedExample):
                groups[identity_of(one.photo), positive and one.box is None].append((one, positive))
            elif one.corners:
                boxes[one.key].append(one.corners)
    detailed = {id(one) for entry in given.classes for one in _fair_draw(entry.examples)}
    photos, done = dict(stored.photos if stored else {}), {}

    def thinned(key: str, features: Features, count: int) -> Features:
        return encoder.thinned(features, torch.tensor(boxes[key]).view(-1, 4), count, len(examples))

    for (_, framed), group in progress(groups.items(), "Encoding the examples"):
        first = group[0][0]
        photo = placed([first])[0] if framed else Photo.of(first.photo, first.labelled_size)
        for one, positive in group:
            done[id(one), positive] = new = _encoded(
                one, photo, framed, positive, id(one) in detailed, encoder
            )
            boxes[photo.key] += [new.corners] if new.corners else []
        features = remembered((encoder.key, photo.key), encoder.features, photo, framed)
        photos[photo.key] = thinned(photo.key, features, len(photos) or 1)

    def swapped(one: Example, positive: bool) -> Example:
        new = done.get((id(one), positive)) or cast(EncodedExample, one)
        plain = {name: part for name, part in new.features.items() if part.dim() == 1}
        return new if id(one) in detailed else replace(new, features=plain)

    classes = [
        replace(
            entry,
            examples=[swapped(one, True) for one in entry.examples],
            negatives=[swapped(one, False) for one in entry.negatives],
        )
        for entry in given.classes
    ]
    photos = {key: thinned(key, features, len(photos)) for key, features in photos.items()}
    return SupportSet(classes, [swapped(one, False) for one in given.negatives], photos)


def _fair_draw(examples: list[Example]) -> list[Example]:
    """Of the boxed ones. It depends neither on their order nor on which were given first."""
    boxed = [one for one in examples if one.box]
    return sorted(boxed, key=lambda one: digest([round(float(x)) for x in one.box or ()]))[:_DETAILED]


def _encoded(
    one: Example, photo: Photo, framed: bool, positive: bool, detailed: bool, encoder: PhotoEncoder
) -> EncodedExample:
    name = Path(one.photo).name if isinstance(one.photo, str | PathLike) else "picture"
    boxes = placed([one])[1] if framed else boxes_in(photo.size, [one]) if one.box else None
    corners, embeddings, features = None if boxes is None else tuple(boxes[0].tolist()), None, {}
    key = encoder.key, photo.key, corners
    if positive:
        embeddings = remembered((key, one.seed), encoder.embed, photo, boxes, one.seed)
    if boxes is not None and not framed:
        features = remembered((key, "box", detailed), encoder.box_features, photo, boxes[0], detailed)
    plain: dict[str, Any] = {
        "photo": name,
        "box": one.box and tuple(map(float, one.box)),
        "labelled_size": photo.size,
    }
    return EncodedExample(
        **vars(one) | plain, key=photo.key, corners=corners, embeddings=embeddings, features=features
    )
