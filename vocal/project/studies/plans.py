"""Which experiments each study consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from vocal.detectors.kinds import kind_for, trained_classifier
from vocal.params import Params
from vocal.project.studies.experiments import Result
from vocal.project.studies.seeds import alpha_plot, alpha_tables, seed_tables
from vocal.project.studies.tables import classifier_tables, example_tables, strategy_tables
from vocal.report.paper import LVIS
from vocal.support.errors import VocalError


@dataclass(frozen=True)
class Study:
    rows: Callable[[Params], Mapping[Any, dict[str, Any]]]  # a row of the table -> the values that it sets
    tables: Callable[[Mapping[Any, list[Result]], Params], str]
    repeats: int
    varies: str = "detector.repeat"  # the key that the repeats count up
    plot: Callable[[Mapping[Any, list[Result]], Params], str] | None = None  # SVG


def _classifier_rows(params: Params) -> dict[tuple[str, bool], dict[str, Any]]:
    """(classifier, with ImageNet). A run with ImageNet goes on from the checkpoint of the one without."""
    has_imagenet = kind_for(params).uses_image_labels(params)
    return {
        (name, imagenet): {"detector.classifier": name, "detect.classifiers": [name]}
        | ({"centernet2.image_label_steps": 0} if has_imagenet and not imagenet else {})
        for name, imagenet in LVIS
        if (has_imagenet or not imagenet) and (name == "text" or kind_for(params).uses_pictures)
    }


def _example_rows(params: Params) -> dict[tuple[str, str], dict[str, Any]]:
    """(classifier, examples a class), without ImageNet's labels."""
    kind = kind_for(params)
    if not kind.uses_pictures:
        raise VocalError(
            f"this study varies the examples, and detector.kind {params.detector.kind} uses none"
        )
    shared = {"centernet2.image_label_steps": 0} if kind.uses_image_labels(params) else {}
    return {
        (name, str(count)): shared
        | {"data.examples_per_class": count, "detector.classifier": name, "detect.classifiers": [name]}
        for count in range(1, 11)
        for name in ("vision", "vision_mean")
    }


def _strategy_rows(params: Params) -> dict[tuple[str, str], dict[str, Any]]:
    """(strategy, pivots). Russian is left out where the translation model cannot write it."""
    pivots = ["de", "ru", "de+ru"] if params.backtranslate.writes_russian else ["de"]
    rows = [("names", "none"), *(("names", pivot) for pivot in pivots)]
    rows += [("enriched", "none"), ("enriched", "de"), ("curriculum", "none"), ("anti_curriculum", "none")]
    rows += [("sampled", "none"), ("sampled", "de")]
    shown = ["text", "multimodal"] if kind_for(params).uses_pictures else []
    return {
        (strategy, pivot): {
            "detector.strategy": strategy,
            "backtranslate.pivots": [] if pivot == "none" else pivot.split("+"),
            "detect.classifiers": list(dict.fromkeys([*shown, trained_classifier(params)])),
        }
        for strategy, pivot in rows
    }


def _alpha_rows(params: Params) -> dict[tuple[str, str], dict[str, Any]]:
    if not kind_for(params).uses_pictures:
        raise VocalError(
            f"this study varies alignment, and detector.kind {params.detector.kind} uses no examples"
        )
    shared = {
        "detect.classifiers": list(dict.fromkeys(["multimodal", trained_classifier(params)])),
        "synonyms.sets": 0,
    }
    return {("alpha", f"{alpha:g}"): shared | {"alpha": alpha} for alpha in (0.0, 0.3, 0.5, 0.7, 1.0)}


STUDIES = {
    "alpha": Study(_alpha_rows, alpha_tables, repeats=3, varies="seed", plot=alpha_plot),
    "seeds": Study(lambda _: {("seed",): {"synonyms.sets": 0}}, seed_tables, repeats=5, varies="seed"),
    "classifiers": Study(_classifier_rows, classifier_tables, repeats=1),
    "examples": Study(_example_rows, example_tables, repeats=1),
    "synonyms": Study(_strategy_rows, strategy_tables, repeats=3),
}
