"""An episode: a bank from a few boxes of one field, and its candidates in other photos of that field."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from benchmarks.rescorer.fields import Field
from vocal.classes import Example, GivenClass
from vocal.detectors.feature_cache import cached
from vocal.detectors.fewshot.model import FewShotModel
from vocal.detectors.fewshot.rescorer import inputs_of
from vocal.detectors.fewshot.scoring import fitted_logits, shapes_of
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo

Episode = dict[str, Any]
_SHOTS = (5, 1, 5, 30, 2, 5, 10, 5, 3, 100)
_QUERIES, _MOST_CLASSES = 10, 6


def episodes_of(field: Field, model: FewShotModel, seeds: Sequence[int]) -> Iterator[Episode]:
    """Some leave out classes, whose objects then distract, and some give no names."""
    extract = cached(model)
    for seed in seeds:
        rng, shots = random.Random(seed), _SHOTS[seed % len(_SHOTS)]
        present = sorted({i for photo in field.support for i in photo.classes.tolist()})
        count = rng.randint(1, len(present)) if seed % 3 == 2 else len(present)
        ids, classes = sorted(rng.sample(present, min(count, _MOST_CLASSES))), []
        for i in ids:
            boxes = [Example(p.image, box.tolist()) for p in field.support for box in p.boxes[p.classes == i]]
            if seed % 4 == 3:  # neighbours, as when a user boxes one photo
                start = rng.randrange(len(boxes))
                boxes = boxes[start:] + boxes[:start]
            else:
                rng.shuffle(boxes)
            classes.append(GivenClass(field.names[i], examples=boxes[:shots], in_words=seed % 7 != 6))
        bank = model.fit(Given(classes), None, extract)
        head, photos = model.prepare(bank), []
        own = next(photo for photo in field.support if photo.image is classes[0].examples[0].photo)
        for photo in [*rng.sample(field.queries, min(_QUERIES, len(field.queries))), *[own] * (seed % 2)]:
            (features,) = extract([Photo.of(photo.image)], head.plan)
            shapes = shapes_of(features.boxes, features.side)
            logits = fitted_logits(model.regions_of(features), shapes, head.weights.classes)
            photos.append(
                {
                    "size": photo.image.size,
                    "factor": 0 if photo is own else photo.factor,
                    "objects": [photo.boxes[photo.classes == i] for i in ids],
                    "proposals": (features.boxes, logits),
                    "candidates": {
                        column: (found.boxes, inputs_of(found).to(torch.float16))
                        for column, found in model.candidates(features, head.weights)
                    },
                }
            )
        yield {"shots": shots, "margins": head.weights.classes.extras["margins"], "photos": photos}
