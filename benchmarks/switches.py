"""Ablations of the default detector. Each takes one part out of the shipped code, and retunes nothing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from vocal.detectors.feature_cache import FeatureCache
from vocal.detectors.fewshot import model, scoring
from vocal.detectors.fewshot.fitting import fit_bank, support
from vocal.detectors.fewshot.fitting.label_issues import LabelIssues
from vocal.detectors.fewshot.settings import Settings
from vocal.params import AlignParams, Params
from vocal.support.memory_cache import MemoryCache


def _with_params(**values: Any) -> AbstractContextManager[Any]:
    return patch("vocal.bank.build.Params", lambda: Params(**values))


def _without_dense_heads() -> AbstractContextManager[Any]:
    return patch.object(fit_bank.HeadFitter, "_with_dense_heads", lambda _, fused, *rest: fused)


def _with_settings(**values: Any) -> AbstractContextManager[Any]:
    return patch.object(model, "Settings", lambda **stored: Settings(**stored or values))


@contextmanager
def _blanked(columns: slice, term: str) -> Iterator[None]:
    """A network's part of each box's embedding is zero. The text term or the dense heads go with it."""
    extract, load, class_logits = FeatureCache.__call__, support._load, scoring.class_logits

    def zeroed(embeddings: torch.Tensor) -> torch.Tensor:
        embeddings = embeddings.clone()  # the caches keep the whole one
        embeddings[:, columns] = 0
        return embeddings

    def features(*arguments: Any) -> list[Any]:
        return [replace(one, embeddings=zeroed(one.embeddings)) for one in extract(*arguments)]

    def background(*arguments: Any) -> Any:
        return load(*arguments) | {"embeddings": zeroed(load(*arguments)["embeddings"])}

    def logits(regions: Any, classifier: Any) -> Any:
        kept = torch.tensor([0, 0, 1, 1, 1] if term == "text" else [1, 1, 1, 1, 1])
        return class_logits(regions, replace(classifier, calibration=classifier.calibration * kept))

    with (
        patch.object(FeatureCache, "__call__", features),
        patch.object(scoring, "class_logits", logits),
        patch.object(support, "_load", background),
        patch("vocal.bank.support_set.remembered", MemoryCache(900 * 10**6)),
        nullcontext() if term == "text" else _without_dense_heads(),
    ):
        yield


def _without_heads() -> AbstractContextManager[Any]:
    return patch.object(fit_bank.HeadFitter, "_fitters", [])


SWITCHES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "no-alignment": lambda: _with_params(align=AlignParams(marginal_penalty=1000.0)),
    "no-structure": lambda: _with_params(alpha=1.0),
    "no-doubts": lambda: patch.object(
        fit_bank, "label_issues", lambda *inputs: LabelIssues(inputs[-1], torch.ones(len(inputs[-1])))
    ),
    "no-head": _without_heads,
    "no-tiles": lambda: patch.object(support, "tiles_for", lambda *_: 1),
    "no-rescorer": _without_dense_heads,
    "no-crops": lambda: patch.object(fit_bank.DenseFitter, "crop_heads", lambda *_: ()),
    "no-nesting": lambda: _with_settings(nesting=None),
    "no-copies": lambda: _with_settings(views={"smaller_copies": False}),
    "no-name": lambda: _with_settings(dense={"name_weight": 0}),
    "no-rivals": lambda: _with_settings(dense={"rival_weight": 0}),
    "no-head-share": lambda: _with_settings(dense={"head_share": 0}),
    "no-margins": lambda: _with_settings(dense={"margin_share": 0}),
    "no-voting": lambda: _with_settings(dense={"voting_iou": 0.999}),
    "no-snap": lambda: _with_settings(dense={"snap_share": 0}),
    "no-crop-moves": lambda: _with_settings(crops={"move_share": 0}),
    "no-refund": lambda: _with_settings(context={"shape_refund": 0, "most_refunded": 0}),
    "no-alike": lambda: _with_settings(context={"alike_share": 0}),
    "no-gap": lambda: _with_settings(context={"gap_weight": 0}),
    "no-siglip": lambda: _blanked(slice(0, 768), "text"),
    "no-dino": lambda: _blanked(slice(768, 1152), "vision"),
}
