"""`reports/summary.md`: the figures, with what a reader must know to read them."""

from typing import Any

import polars as pl

from vocal.detectors.kinds import kind_for, trained_classifier
from vocal.params import Params
from vocal.report.intervals import PHOTOS_ALONE, as_range, verdict
from vocal.report.markdown import as_text, markdown_table
from vocal.report.paper import lvis_table, transfer_table
from vocal.report.words import FAILING_WORDS, failing_words_table

_FEW_PHOTOS = 100
_INTERVALS = f"Intervals for AP50, from a bootstrap. The differences are paired. {PHOTOS_ALONE}"
_UNKNOWN_TRAINING = (
    "Its LVIS figures are left out: `centernet2.weights` is not the published name of a checkpoint that "
    "was trained on the paper's data, with or without ImageNet."
)


def summary(
    accuracy: dict[str, Any],
    alignment: dict[str, Any],
    by_class: dict[str, Any],
    shares: dict[str, float | None],
    images: pl.DataFrame,
    params: Params,
) -> str:
    parts = [
        "# Results",
        f"{verdict(alignment, as_text(params.data.dataset))} {basis(images, params.data.dataset)}",
        kind_for(params).setting(params),
    ]
    for dataset, classifiers in accuracy.items():
        parts += [f"## {as_text(dataset)}", basis(images, dataset) * (dataset != params.data.dataset)]
        parts += [_table(classifiers), _INTERVALS, _intervals_table(classifiers)]
        if masks := {name: figures["mask"] for name, figures in classifiers.items() if "mask" in figures}:
            parts += ["Mask AP in percent.", _table(masks)]
        renamed = {
            name: one["synonyms"] for name, one in classifiers.items() if one["synonyms"]["mean"] is not None
        }
        if renamed:
            parts += [
                "Box AP50 on the classes that have synonyms: under their names, and over the synonym sets.",
                _table(renamed),
            ]
        held_out = {name: figures["held_out_synonyms"] for name, figures in classifiers.items()}
        if held_out := {name: row for name, row in held_out.items() if row["mean"] is not None}:
            parts += ["The same for the synonyms that training never saw.", _table(held_out)]
    if shares["before"] is not None:
        percent = [None if share is None else 100 * share for share in shares.values()]
        parts += [
            "## Back-translation",
            "Percent of the captions' class mentions that use a synonym, in all and by pivot.",
            markdown_table(list(shares), [percent]),
        ]
    if words_only := by_class.get("text") or by_class.get("name"):
        parts += ["## Words that fail without examples", FAILING_WORDS, failing_words_table([words_only])]
    if "lvis" in accuracy:
        imagenet = kind_for(params).saw_imagenet(params)
        parts += [
            "## Beside the paper",
            "The paper trains one detector for each classifier, on all of LVIS and with CLIP ViT-B/32.",
            _UNKNOWN_TRAINING
            if imagenet is None
            else lvis_table({(name, imagenet): figures for name, figures in accuracy["lvis"].items()}),
            transfer_table(accuracy, trained_classifier(params)),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def basis(images: pl.DataFrame, dataset: str) -> str:
    photos = len(images.filter("scored", dataset=dataset))
    caution = f" {photos} photos prove the pipeline and rank nothing." if photos < _FEW_PHOTOS else ""
    return f"Box AP in percent, on {photos} photos.{caution}"


def _intervals_table(classifiers: dict[str, dict[str, Any]]) -> str:
    rows = [
        [
            name,
            one["AP50"],
            as_range(one["AP50_interval"]),
            one["less_multimodal"]["AP50"],
            as_range(one["less_multimodal"]),
        ]
        for name, one in classifiers.items()
        if one["AP50"] is not None
    ]
    return markdown_table(["classifier", "AP50", "interval", "less multimodal", "interval"], rows)


def _table(classifiers: dict[str, dict[str, Any]]) -> str:
    keys = [key for key, value in next(iter(classifiers.values())).items() if not isinstance(value, dict)]
    rows = [[name, *(figures[key] for key in keys)] for name, figures in classifiers.items()]
    return markdown_table(["classifier", *keys], rows)
