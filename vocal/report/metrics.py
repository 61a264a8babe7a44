"""The content of `reports/metrics.json`. docs/results.md defines each key."""

from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Any

import polars as pl

from vocal.classifiers.bank import Bank
from vocal.detectors.runs import NAMES
from vocal.vocabulary import Vocabulary


def with_classes(class_ap: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """The AP table, with what the vocabulary says about each class."""
    classes = pl.DataFrame(
        [(i, c.dataset, c.name, c.group, c.frequency, bool(c.synonyms)) for i, c in enumerate(vocabulary)],
        schema={"class_id": pl.Int64}
        | dict.fromkeys(["dataset", "name", "group", "frequency"], pl.String)
        | {"has_synonyms": pl.Boolean},
        orient="row",
    )
    return class_ap.join(classes, on="class_id", maintain_order="left")


def accuracy_metrics(
    table: pl.DataFrame, vocabulary: Vocabulary, classifiers: Sequence[str]
) -> dict[str, Any]:
    """dataset -> classifier -> figures, from the result of `with_classes`."""
    metrics: dict[str, Any] = {}
    for dataset in dict.fromkeys(entry.dataset for entry in vocabulary):
        by_frequency = any(entry.frequency for entry in vocabulary if entry.dataset == dataset)
        for classifier in dict.fromkeys([*classifiers, *table.filter(dataset=dataset)["classifier"]]):
            rows = table.filter(dataset=dataset, classifier=classifier)
            figures = _averages(rows.filter(shape="box", wording=NAMES), by_frequency)
            if len(masks := rows.filter(shape="mask")):
                figures["mask"] = _averages(masks, by_frequency)
            figures["synonyms"] = _under_synonyms(rows.filter(shape="box", has_synonyms=True))
            metrics.setdefault(dataset, {})[classifier] = figures
    return metrics


def alignment_metrics(bank: Bank) -> dict[str, float | None]:
    choices = [weights["examples"] for weights in bank.input_weights if len(weights["examples"]) > 1]
    return {
        "alpha": bank.alpha,
        "cost": _mean([cost for cost in bank.costs if cost is not None], 4),
        "max_weight": _mean([max(weight for _, weight in examples) for examples in choices], 4),
    }


def _mean(values: Sequence[float] | pl.Series, digits: int = 2) -> float | None:
    return round(fmean(values), digits) if len(values) else None


def _averages(rows: pl.DataFrame, by_frequency: bool) -> dict[str, Any]:
    figures = {key: _mean(rows[key]) for key in ("AP", "AP50", "AP75")}
    figures |= {f"AP50_{group}": _mean(rows.filter(group=group)["AP50"]) for group in ("base", "novel")}
    if by_frequency:
        figures |= {f"AP{letter}": _mean(rows.filter(frequency=letter)["AP"]) for letter in "rcf"}
    return figures


def _under_synonyms(rows: pl.DataFrame) -> dict[str, float | None]:
    means = {wording: fmean(group["AP50"]) for (wording,), group in rows.group_by("wording")}
    sets = [value for wording, value in means.items() if wording != NAMES]
    return {
        "names": _mean(rows.filter(wording=NAMES)["AP50"]),
        "mean": _mean(sets),
        "std": round(pstdev(sets), 2) if sets else None,
        "avg": _mean(list(means.values())) if sets else None,
    }
