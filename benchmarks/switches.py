"""Ablations of the default detector. Each takes one part out of the shipped code, and retunes nothing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from vocal.detectors.fewshot import eyes, fit, lesson, study
from vocal.params import AlignParams, Params


def _with_params(**values: Any) -> AbstractContextManager[Any]:
    return patch("vocal.bank.build.Params", lambda: Params(**values))


@contextmanager
def _blanked(columns: slice, term: str) -> Iterator[None]:
    """A network's part of each box's embedding is zero, and so is its term in the starting score."""
    look, logits = eyes.Eyes.look, "vocal.detectors.fewshot.scoring.class_logits"
    from vocal.detectors.frozen.scorer import class_logits

    def blind(self: eyes.Eyes, *arguments: Any) -> Any:
        seen = look(self, *arguments)
        seen.embeddings[:, columns] = 0
        return seen if term == "text" else replace(seen, windows=seen.windows[:0])

    def without(regions: Any, classifier: Any) -> Any:
        kept = torch.tensor([0, 0, 1, 1, 1] if term == "text" else [1, 1, 1, 1, 1])
        return class_logits(regions, replace(classifier, calibration=classifier.calibration * kept))

    def keep_foreign(*arguments: Any) -> Any:
        content = load(*arguments)
        content["embeddings"][:, columns] = 0
        return content

    load = study.load_tensors
    with (
        patch.object(eyes.Eyes, "look", blind),
        patch(logits, without),
        patch.object(study, "load_tensors", keep_foreign),
    ):
        yield


def _unfitted(self: fit.Fitter, classifier: Any, *_: Any) -> Any:
    count = len(classifier.text)
    return {"bias": torch.zeros(count), "margins": torch.zeros(count, 4)}


SWITCHES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "no-alignment": lambda: _with_params(align=AlignParams(marginal_penalty=1000.0)),
    "no-structure": lambda: _with_params(alpha=1.0),
    "no-doubts": lambda: patch.object(
        lesson, "likelier_classes", lambda *inputs: (inputs[-1], False, inputs[-1])
    ),
    "no-head": lambda: patch.object(fit.Fitter, "fit", _unfitted),
    "no-tiles": lambda: patch.object(study, "tiles_for", lambda _: 1),
    "no-templates": lambda: patch.object(study, "template_of", lambda *_: None),
    "no-siglip": lambda: _blanked(slice(0, 768), "text"),
    "no-dino": lambda: _blanked(slice(768, 1152), "vision"),
}
