"""An episode: a bank from a few boxes of one field, and its candidates in other photos of that field."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.rescorer.fields import Field
from vocal.bank import support_set
from vocal.classes import Example, GivenClass
from vocal.detectors.feature_cache import cached
from vocal.detectors.fewshot.inference.candidates import candidates_in
from vocal.detectors.fewshot.model import FewShotModel
from vocal.detectors.fewshot.region_encoder import RegionFeatures
from vocal.detectors.fewshot.scoring import fitted_logits, shapes_of
from vocal.detectors.model import Extract
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.support.memory_cache import MemoryCache

Episode = dict[str, Any]
_SHOTS = (5, 1, 5, 30, 2, 5, 10, 5, 3, 100)
_QUERIES, _MOST_CLASSES = 10, 6
EPISODES, _FIRST_WITHOUT_PROPOSALS = 18, 14


def episodes_of(field: Field, model: FewShotModel, seeds: Sequence[int]) -> Iterator[Episode]:
    """Some leave out classes, whose objects then distract, and some give no names."""
    for seed in seeds:
        if seed < _FIRST_WITHOUT_PROPOSALS:
            yield _episode(field, model, cached(model), seed)
            continue
        with patch.object(support_set, "remembered", MemoryCache(10**9)):  # these are other features
            yield _episode(field, model, _without_proposals(cached(model), field), seed)


def _without_proposals(extract: Extract, field: Field) -> Extract:
    """Of the objects' size. Few real fields show what to do where OWL-ViT sees no object."""
    sizes = torch.cat(
        [shapes_of(one.boxes, math.sqrt(math.prod(one.image.size)))[:, 0] for one in field.support]
    )

    def dropped(found: RegionFeatures) -> RegionFeatures:
        own = shapes_of(found.boxes, found.side)[:, 0]
        kept = (own - sizes.median() > math.log(1.7)) | (own >= own.topk(5).values[-1])
        rows = {name: getattr(found, name)[kept] for name in ("boxes", "objectness", "embeddings")}
        return replace(found, **rows)

    return lambda photos, plan: list(map(dropped, extract(photos, plan)))


def _episode(field: Field, model: FewShotModel, extract: Extract, seed: int) -> Episode:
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
        maps, regions = model.inputs_of(features)
        logits, found = (
            fitted_logits(regions, shapes, head.weights.classes),
            candidates_in(maps, regions, head.weights),
        )
        photos.append(
            {
                "size": photo.image.size,
                "factor": 0 if photo is own else photo.factor,
                "objects": [photo.boxes[photo.classes == i] for i in ids],
                "proposals": (features.boxes, logits),
                "candidates": found._replace(
                    inputs=found.inputs.half(), classes=head.weights.boxed.ids[found.classes]
                ),
            }
        )
    return {
        "shots": shots,
        "plain": seed < _FIRST_WITHOUT_PROPOSALS,
        "margins": head.weights.classes.classifier.linear.margins,
        "photos": photos,
    }
