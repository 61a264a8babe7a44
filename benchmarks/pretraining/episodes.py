"""An episode is a crop with a few classes, whose prototypes come from a few objects in other photos."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.pretraining.encoding import Encoded
from vocal.detectors.trained.backbones import Maps
from vocal.detectors.trained.head import log_sizes
from vocal.training.labels import Boxes, Role
from vocal.training.prototypes import prototypes_for

CLASSES = 6  # the most in an episode
_SHOTS = 2, 3, 5, 5, 8, 15
_ASKED, _FOREIGN = 0.8, 0.05  # the odds that a class is one of the episode's; that none of its dataset is


class Episode(NamedTuple):
    maps: Maps  # with the channels last
    boxes: Boxes
    prototypes: Tensor  # (CLASSES, matched), padded with the first
    sizes: Tensor  # (CLASSES, 2), likewise
    background: Tensor  # (CLASSES,): 0 for the padding


class Episodes:
    def __init__(self, datasets: Sequence[Encoded], dtype: torch.dtype) -> None:
        self._datasets, self._dtype = datasets, dtype
        self._crops = [(i, row) for i, one in enumerate(datasets) for row in range(len(one.photos))]
        self._sizes = [log_sizes(one.boxes.objects.corners) for one in datasets]
        self._objects: list[dict[int, list[tuple[int, int]]]] = [defaultdict(list) for _ in datasets]
        for by_class, one in zip(self._objects, datasets, strict=True):
            for row, (photo, label) in enumerate(one.objects.tolist()):
                by_class[label].append((row, photo))

    def draw(self, rng: random.Random) -> Episode:
        source, row = rng.choice(self._crops)
        crops, shots = self._datasets[source], rng.choice(_SHOTS)
        boxes, photo = crops.boxes[torch.tensor(row)], int(crops.photos[row])
        boxes = boxes[boxes.roles != Role.NONE]
        # Without these episodes the head would box whatever its own datasets label.
        asked = rng.randrange(len(self._datasets)) if rng.random() < _FOREIGN else source
        by_class, present = self._objects[asked], set(boxes.classes.tolist())
        labels = rng.sample(sorted(by_class), len(by_class))
        labels.sort(key=lambda label: label not in present or rng.random() > _ASKED)
        supports = {}
        for label in labels[: rng.randint(2, CLASSES)]:
            some = rng.sample(by_class[label], min(len(by_class[label]), 4 * shots))
            if rows := [at for at, owner in some if owner != photo][:shots]:
                supports[label] = (
                    self._datasets[asked].features[rows].mean(0),
                    self._sizes[asked][rows].mean(0),
                )
        if not supports:
            return self.draw(rng)
        places = torch.arange(CLASSES)
        filled = places.where(places < len(supports), 0)
        features, sizes = (torch.stack(parts)[filled] for parts in zip(*supports.values(), strict=True))
        same = (boxes.classes[:, None] == torch.tensor(list(supports))) & (asked == source)
        return Episode(
            crops.maps(row, self._dtype),
            replace(boxes, classes=same.int().argmax(1))[same.any(1)],
            prototypes_for(*features.unbind(1)),
            sizes,
            (places < len(supports)).float(),
        )
