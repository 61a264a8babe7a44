"""A dense head for each class that has boxed examples, as rows for `Classifier.extras`."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from vocal.detectors.fewshot.dense_fit import TokenSpace, anchors_of, token_classifier, window_filter
from vocal.detectors.fewshot.samples import ALL_CLASSES, Samples, TrainingSet
from vocal.detectors.fewshot.settings import DenseSettings
from vocal.support.memory_cache import remembered

_MOST_COUNTED = 30  # the rescorer has met no more examples than this


class DenseFitter:
    def __init__(self, training: TrainingSet, samples: Samples, settings: DenseSettings) -> None:
        self._training, self._samples, self._settings = training, samples, settings

    @cached_property
    def _space(self) -> TokenSpace:
        return TokenSpace(self._samples.tokens.float())

    def fit(self, class_id: int, labels: Tensor, named: Tensor) -> dict[str, Tensor] | None:
        """`labels` (M,) are the examples' classes, or -1. `named` (N,) is OWL-ViT's logit for its name.

        `facts` tell the rescorer how far each source of evidence can be trusted for this class.
        """
        boxed, samples, settings, classes = (
            self._training.boxed,
            self._samples,
            self._settings,
            labels.tolist(),
        )
        ids = [index for index in boxed if classes[index] == class_id]
        examples = sorted((boxed[index] for index in ids), key=lambda one: (one.photo, one.box.tolist()))
        if not any("bins" in one.features for one in examples):
            return None
        negatives = [one.features["tokens"] for i, one in boxed.items() if classes[i] not in (class_id, -1)]
        negatives += [tokens for i, tokens in self._training.refused if i in (class_id, ALL_CLASSES)]
        rows = torch.stack([self._space.mean.half(), *negatives])
        tokens, held_out = token_classifier(examples, rows, self._space, settings)
        key = settings, tuple((one.photo, *one.box.tolist(), len(one.features)) for one in examples)
        windows = dict(remembered(key, window_filter, examples, settings))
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
            "shape_spread": spread,
            "facts": torch.tensor(list(map(float, facts))),
        }
        return tokens | windows | own | {"dense_examples": torch.tensor(float(len(examples)))}
