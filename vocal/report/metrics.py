"""The content of `reports/metrics.json`. docs/pipeline.md defines each key."""

from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any

import polars as pl

from vocal.classes import Vocabulary
from vocal.language.synonyms import ANY_SYNONYM, HELD_OUT, NAMES


def with_classes(
    class_ap: pl.DataFrame, vocabulary: Vocabulary, wordings: Mapping[str, Sequence[str]]
) -> pl.DataFrame:
    """The AP table, with what the vocabulary says about each class, and the `word` that it was known by."""
    classes = pl.DataFrame(
        [(i, c.dataset, c.name, c.group, c.frequency) for i, c in enumerate(vocabulary)],
        schema={"class_id": pl.Int64} | dict.fromkeys(["dataset", "name", "group", "frequency"], pl.String),
        orient="row",
    )
    words = pl.DataFrame(
        [(wording, i, word) for wording, listed in wordings.items() for i, word in enumerate(listed)],
        schema={"wording": pl.String, "class_id": pl.Int64, "word": pl.String},
        orient="row",
    )
    table = class_ap.join(classes, on="class_id", maintain_order="left")
    return table.join(words, on=["wording", "class_id"], maintain_order="left")


def renamed(table: pl.DataFrame, kind: str) -> pl.DataFrame:
    """The box rows under the names and the wordings of one kind, for the classes that those rename."""
    rows = table.filter(pl.col("wording").str.starts_with(kind) | (pl.col("wording") == NAMES), shape="box")
    return rows.filter((pl.col("word") != pl.col("name")).any().over("classifier", "class_id"))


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
            figures["synonyms"] = _under_synonyms(renamed(rows, ANY_SYNONYM))
            figures["held_out_synonyms"] = _under_synonyms(renamed(rows, HELD_OUT))
            metrics.setdefault(dataset, {})[classifier] = figures
    return metrics


def class_metrics(table: pl.DataFrame, classifiers: Sequence[str]) -> dict[str, Any]:
    """classifier -> class -> box AP50 under its `name`, the mean over the `synonyms` sets, and by `words`."""
    rows = table.filter(
        pl.col("dataset") == pl.col("dataset").first(), pl.col("classifier").is_in(classifiers)
    )
    metrics: dict[str, Any] = {}
    for classifier, name, accuracy in rows.filter(wording=NAMES, shape="box")[
        "classifier", "name", "AP50"
    ].rows():
        metrics.setdefault(classifier, {})[name] = {"name": round(accuracy, 2), "synonyms": None, "words": {}}
    others = rows.filter(pl.col("word") != pl.col("name"), shape="box")
    mean = pl.col("AP50").mean().round(2)
    in_sets = others.filter(pl.col("wording").str.starts_with(ANY_SYNONYM))
    for classifier, name, accuracy in in_sets.group_by("classifier", "name").agg(mean).rows():
        metrics[classifier][name]["synonyms"] = accuracy
    by_word = others.group_by("classifier", "name", "word").agg(mean).sort("AP50", "word")
    for classifier, name, word, accuracy in by_word.rows():
        metrics[classifier][name]["words"][word] = accuracy
    return metrics


def _mean(values: Sequence[float] | pl.Series) -> float | None:
    return round(fmean(values), 2) if len(values) else None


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
