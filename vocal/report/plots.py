"""The tables that `dvc plots` draws."""

import polars as pl

from vocal.detectors.runs import NAMES


def plot_tables(table: pl.DataFrame, classifier: str) -> dict[str, list[dict[str, object]]]:
    """Rows by file name, for the first dataset. `classifier` is the one shown in detail."""
    rows = table.filter(pl.col("dataset") == pl.col("dataset").first(), shape="box")
    named, chosen = rows.filter(wording=NAMES), rows.filter(classifier=classifier)

    def mean_by(rows: pl.DataFrame, key: str) -> pl.DataFrame:
        return rows.group_by(key, maintain_order=True).agg(pl.col("AP50").mean().round(2))

    tables = {
        "classifiers": mean_by(named, "classifier"),
        "classes": mean_by(chosen.filter(wording=NAMES), "name"),
        # Without synonyms every wording is the names, and DVC cannot draw an empty table.
        "synonyms": mean_by(chosen.filter(pl.col("has_synonyms") | ~pl.col("has_synonyms").any()), "wording"),
    }
    return {name: plotted.to_dicts() for name, plotted in tables.items()}
