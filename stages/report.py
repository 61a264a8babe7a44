"""Write the metrics, the summary and the plots' tables."""

from typing import Any

import polars as pl

from stages import artifacts
from vocal.classes import load_vocabulary
from vocal.detectors.kinds import trained_classifier
from vocal.language.mentions import synonym_shares
from vocal.project.params_file import load_params
from vocal.report.intervals import add_intervals, alignment_gain
from vocal.report.metrics import accuracy_metrics, class_metrics, with_classes
from vocal.report.plots import plot_tables
from vocal.report.summary import summary
from vocal.support.errors import exit_on_error
from vocal.support.files import read_json, write_json, write_text


def main() -> None:
    params = load_params()
    vocabulary, aligned = (
        load_vocabulary(artifacts.VOCABULARY),
        read_json(artifacts.ALIGNMENT, dict[str, Any]),
    )
    table = with_classes(pl.read_parquet(artifacts.CLASS_AP), vocabulary, aligned["wordings"])
    trained = trained_classifier(params)
    accuracy = accuracy_metrics(table, vocabulary, params.detect.classifiers)
    add_intervals(accuracy, pl.read_parquet(artifacts.RESAMPLED_AP))
    alignment = aligned["metrics"] | {"gain": alignment_gain(accuracy[params.data.dataset])}
    by_class = class_metrics(table, [trained, "multimodal", "text"])
    shares = synonym_shares(pl.read_parquet(artifacts.MENTIONS), vocabulary)
    for name, rows in plot_tables(table, trained).items():
        write_json(artifacts.PLOTS / f"{name}.json", rows)
    text = summary(accuracy, alignment, by_class, shares, pl.read_parquet(artifacts.IMAGES), params)
    write_text(artifacts.SUMMARY, text)
    write_json(artifacts.BY_CLASS, by_class)
    others = {"alignment": alignment, "backtranslation": {"synonym_share": shares}}
    write_json(artifacts.METRICS, accuracy | others)
    print(text)


if __name__ == "__main__":
    exit_on_error(main)
