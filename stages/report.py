"""Write the metrics, the summary and the plots' tables."""

import polars as pl

from stages import artifacts
from vocal.classifiers.bank import Bank
from vocal.params_file import load_params
from vocal.report.metrics import accuracy_metrics, alignment_metrics, with_classes
from vocal.report.plots import plot_tables
from vocal.report.summary import summary
from vocal.support.errors import exit_on_error
from vocal.support.files import write_json, write_text
from vocal.vocabulary import load_vocabulary


def main() -> None:
    params = load_params()
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    table = with_classes(pl.read_parquet(artifacts.CLASS_AP), vocabulary)
    accuracy = accuracy_metrics(table, vocabulary, params.detect.classifiers)
    for name, rows in plot_tables(table, params.detector.classifier).items():
        write_json(artifacts.PLOTS / f"{name}.json", rows)
    text = summary(accuracy, pl.read_parquet(artifacts.IMAGES), params)
    write_text(artifacts.SUMMARY, text)
    write_json(artifacts.METRICS, accuracy | {"alignment": alignment_metrics(Bank.load(artifacts.BANK))})
    print(text)


if __name__ == "__main__":
    exit_on_error(main)
