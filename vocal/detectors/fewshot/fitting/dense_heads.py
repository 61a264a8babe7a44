"""A dense head and a crop head for each class that has boxed examples."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from vocal.bank.heads import CropHeads
from vocal.detectors.fewshot.crop_features import parts_of
from vocal.detectors.fewshot.fitting.crop_fit import CLASSES_AT_ONCE, crop_heads
from vocal.detectors.fewshot.fitting.dense_fit import (
    BoxedExample,
    TokenSpace,
    anchors_of,
    token_classifier,
    window_filter,
)
from vocal.detectors.fewshot.fitting.samples import ALL_CLASSES, Samples, TrainingSet
from vocal.detectors.fewshot.settings import DenseSettings
from vocal.support.cache import digest
from vocal.support.memory_cache import remembered

_MOST_COUNTED = 30  # the rescorer has met no more examples than this


class DenseFitter:
    def __init__(self, training: TrainingSet, samples: Samples, settings: DenseSettings) -> None:
        self._training, self._samples, self._settings = training, samples, settings

    @cached_property
    def _space(self) -> TokenSpace:
        return TokenSpace(self._samples.tokens.float())

    def crop_heads(self, class_ids: list[int], labels: Tensor) -> Iterator[tuple[list[int], CropHeads]]:
        """Some of those classes at a time, since a large vocabulary is fitted in groups."""
        listed = {i: self._examples(i, labels)[1] for i in class_ids}
        count = math.ceil(len(listed) / CLASSES_AT_ONCE)
        for group in (list(listed)[first::count] for first in range(count)):
            classes = [listed[i] for i in group]
            barred = (own["crop"] for i, own in self._training.refused if i in (*group, ALL_CLASSES))
            refused = sorted(barred, key=lambda row: row.numpy().tobytes())
            key = tuple(map(_key_of, classes)), digest(*(row.numpy().tobytes() for row in refused))
            yield group, remembered(key, crop_heads, classes, refused)

    def crop_views(self, ids: Tensor) -> list[Tensor]:
        """Of some examples (M,), as `parts_of` gives them, with zeros for one that has no crop."""
        boxed = self._training.boxed
        crops = [boxed[i].features["crop"] if i in boxed else None for i in ids.tolist()]
        if (some := next((crop for crop in crops if crop is not None), None)) is None:
            return []
        return parts_of(torch.stack([torch.zeros_like(some) if crop is None else crop for crop in crops]))[1]

    def _examples(self, class_id: int, labels: Tensor) -> tuple[list[int], list[BoxedExample]]:
        """Their places, and they themselves in an order that does not depend on how they were given."""
        boxed = self._training.boxed
        ids = [index for index in torch.nonzero(labels == class_id)[:, 0].tolist() if index in boxed]
        return ids, sorted((boxed[index] for index in ids), key=lambda one: (one.photo, one.box.tolist()))

    def fit(self, class_id: int, labels: Tensor, named: Tensor, searched: bool) -> dict[str, Tensor] | None:
        """One row of `DenseHeads`.

        `labels` (M,) are the examples' classes, or -1. `named` (N,) is OWL-ViT's logit for its name.
        """
        boxed, samples, settings, classes = (
            self._training.boxed,
            self._samples,
            self._settings,
            labels.tolist(),
        )
        ids, examples = self._examples(class_id, labels)
        if not any("bins" in one.features for one in examples):
            return None
        negatives = [one.features["tokens"] for i, one in boxed.items() if classes[i] not in (class_id, -1)]
        negatives += [own["tokens"] for i, own in self._training.refused if i in (class_id, ALL_CLASSES)]
        rows = torch.stack([self._space.mean.half(), *negatives])
        tokens, held_out = token_classifier(examples, rows, self._space, settings)
        windows = dict(remembered((settings, _key_of(examples)), window_filter, examples, settings))
        anchors, spread = anchors_of(examples, settings)

        logits = torch.stack([samples.objectness.logit(1e-6), named], 1)
        on_examples, overlaps = samples.by_example(logits + 10)[ids] - 10, samples.best_overlaps[ids]
        facts: list[Any] = [
            math.log(min(len(examples), _MOST_COUNTED)),
            *held_out,
            windows["agreement"],
            overlaps.mean(),
            *on_examples.mean(0),
            *spread,
        ]
        own = {
            "anchors": anchors,
            "proposed": overlaps.mean(),
            "named": on_examples[:, 1].mean(),
            "shape_spread": spread,
            "facts": torch.tensor(list(map(float, facts))),
            "dense_examples": torch.tensor(float(len(examples))),
            "searched": torch.tensor(float(searched)),
        }
        return tokens | windows | own


def _key_of(examples: list[BoxedExample]) -> tuple[Any, ...]:
    return tuple((one.photo, *one.box.tolist(), len(one.features)) for one in examples)
