"""The tables that `dvc plots` draws."""

import polars as pl

from vocal.language.synonyms import ANY_SYNONYM, NAMES
from vocal.report.metrics import renamed


def plot_tables(table: pl.DataFrame, classifier: str) -> dict[str, list[dict[str, object]]]:
    """Rows by file name, for the first dataset. `classifier` is the one shown in detail."""
    rows = table.filter(pl.col("dataset") == pl.col("dataset").first(), shape="box")
    named, chosen = rows.filter(wording=NAMES), rows.filter(classifier=classifier)
    with_synonyms = renamed(chosen, ANY_SYNONYM)

    def mean_by(rows: pl.DataFrame, key: str) -> pl.DataFrame:
        return rows.group_by(key, maintain_order=True).agg(pl.col("AP50").mean().round(2))

    tables = {
        "classifiers": mean_by(named, "classifier"),
        "classes": mean_by(chosen.filter(wording=NAMES), "name"),
        # DVC cannot draw an empty table.
        "synonyms": mean_by(with_synonyms if len(with_synonyms) else chosen, "wording"),
    }
    return {name: plotted.to_dicts() for name, plotted in tables.items()}
