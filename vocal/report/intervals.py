"""95% intervals from the bootstrap, and what they cannot say."""

from typing import Any

import numpy as np
import polars as pl

from vocal.evaluation.bootstrap import interval
from vocal.params import EQUAL_WEIGHTS

NO_DIFFERENCE = {"AP50": None, "low": None, "high": None}
PHOTOS_ALONE = (
    "The 95% intervals cover the choice of photos alone. They leave out the draw of examples and the "
    "training, which can move a figure by more, and which `vocal study seeds` measures."
)


def add_intervals(accuracy: dict[str, Any], resampled: pl.DataFrame) -> None:
    """Each classifier gets `AP50_interval`, and `less_multimodal`, a paired difference."""
    draws = {(dataset, name): np.array(values, float) for dataset, name, values in resampled.rows()}
    for dataset, classifiers in accuracy.items():
        for name, figures in classifiers.items():
            own, aligned = draws.get((dataset, name)), draws.get((dataset, "multimodal"))
            figures["AP50_interval"], figures["less_multimodal"] = interval(own), NO_DIFFERENCE
            if own is not None and aligned is not None and figures["AP50"] is not None:
                difference = round(figures["AP50"] - classifiers["multimodal"]["AP50"], 2)
                figures["less_multimodal"] = {"AP50": difference} | interval(own - aligned)


def alignment_gain(classifiers: dict[str, Any]) -> dict[str, float | None]:
    """Aligned less equal weights, for one dataset's figures."""
    lost = classifiers.get(EQUAL_WEIGHTS, {}).get("less_multimodal", NO_DIFFERENCE)
    pairs = ("AP50", "AP50"), ("low", "high"), ("high", "low")
    return {key: None if lost[other] is None else 0.0 - lost[other] for key, other in pairs}


def verdict(alignment: dict[str, Any], dataset: str) -> str:
    gain, low, high = (alignment["gain"][key] for key in ("AP50", "low", "high"))
    if gain is None or low is None:
        return f"alpha is {alignment['alpha']:g}. Alignment's gain needs examples and `multimodal`."
    return (
        f"alpha is {alignment['alpha']:g}. On {dataset}, this run's AP50 with alignment less that with equal "
        f"weights is {gain:+.1f} ({low:+.1f} to {high:+.1f}). {PHOTOS_ALONE} So a gain cannot be told from "
        "zero by one run."
    )


def as_range(ends: dict[str, Any]) -> str | None:
    return None if ends["low"] is None else f"{ends['low']:.1f} to {ends['high']:.1f}"
