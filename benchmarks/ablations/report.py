"""The ablations as tables and plots."""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from benchmarks.ablations.variants import DEFAULT
from vocal.report.markdown import markdown_table
from vocal.support.files import replacing, write_text

_SWEEPS = ("K", "alpha")
_NOISE = 0.5  # AP50


def write_report(runs: pl.DataFrame, folder: Path) -> None:
    """`runs` has a row for each topic, setting, classifier and seed."""
    default = runs.filter(setting=DEFAULT).select("classifier", "seed", default="AP50")
    paired = runs.join(default, on=["classifier", "seed"], how="left", maintain_order="left")
    table = paired.group_by("topic", "setting", "classifier", maintain_order=True).agg(
        mean=pl.col("AP50").mean(),
        spread=pl.col("AP50").std(),
        change=(pl.col("AP50") - pl.col("default")).mean(),
    )
    parts = [
        "# Ablations on coco-mini",
        f"Box AP50 as the mean of {runs['seed'].n_unique()} draws of examples ± their standard deviation. "
        "One trained detector scores every row; the banks are swapped in.",
        "![AP50 by the number of examples, by alpha, and for each change](ablations.png)",
    ]
    for (topic,), rows in table.group_by("topic", maintain_order=True):
        parts += [f"## {topic}", _sweep(rows, str(topic)) if topic in _SWEEPS else _changes(rows)]
    shares = runs["wrong_weight"].drop_nulls().to_numpy()
    parts.append(f"The two wrong examples of five get {shares.mean():.1%} of the weight; a mean gives 40%.")
    with replacing(folder / "ablations.png") as scratch:
        _plot(table).savefig(scratch, format="png", dpi=80)
    write_text(folder / "ablations.md", text := "\n\n".join(parts) + "\n")
    print(text)


def _cell(mean: float, spread: float) -> str:
    return f"{mean:.1f} ± {spread:.1f}"


def _sweep(rows: pl.DataFrame, topic: str) -> str:
    cells = [
        [setting, *(_cell(*pair) for pair in group["mean", "spread"].rows())]
        for (setting,), group in rows.group_by("setting", maintain_order=True)
    ]
    return markdown_table([topic, *rows["classifier"].unique(maintain_order=True)], cells)


def _changes(rows: pl.DataFrame) -> str:
    if (rows["setting"] == DEFAULT).all():
        pairs = rows["classifier", "mean", "spread"].rows()
        return markdown_table(["classifier", "AP50"], [[name, _cell(*pair)] for name, *pair in pairs])
    cells = [
        [setting, name, _cell(mean, spread), change, _verdict(change)]
        for _, setting, name, mean, spread, change in rows.rows()
    ]
    return markdown_table(["change", "classifier", "AP50", "against the default", "so the change"], cells)


def _verdict(change: float | None) -> str | None:
    if change is None:
        return None
    return "does not matter" if abs(change) < _NOISE else "helps" if change > 0 else "harms"


def _plot(table: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(15, 4), layout="constrained")
    *sweeps, bars = figure.subplots(1, 3).flat
    for axes, topic in zip(sweeps, _SWEEPS, strict=True):
        for (name,), rows in table.filter(topic=topic).group_by("classifier", maintain_order=True):
            axes.errorbar(
                rows["setting"].cast(pl.Float64), rows["mean"], rows["spread"], label=name, capsize=3
            )
        axes.set(xlabel=topic, ylabel="AP50")
        axes.legend()
    rows = table.filter(~pl.col("topic").is_in([*_SWEEPS, "Classifiers"]), classifier="multimodal")
    bars.barh(rows["setting"], rows["change"])
    bars.set(xlabel="multimodal AP50 against the default")
    return figure
