"""The studies over seeds: how far alpha moves the figures, beside how far chance does."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from vocal.params import EQUAL_WEIGHTS, Params
from vocal.project.studies.experiments import Result
from vocal.project.studies.tables import spread, values_at
from vocal.report.html import render
from vocal.report.markdown import markdown_table

Results = Mapping[tuple[str, str], list[Result]]
_SEEDS = "A seed draws the examples, their views and the training."


def alpha_tables(results: Results, params: Params) -> str:
    dataset = params.data.dataset
    paths = (dataset, "multimodal", "AP50"), (dataset, EQUAL_WEIGHTS, "AP50"), ("alignment", "gain", "AP50")
    rows = [
        [alpha, *(spread(values_at(runs, *path)) for path in paths)] for (_, alpha), runs in results.items()
    ]
    parts = [
        f"# alpha on {dataset}",
        f"Box AP50, as the mean ± the standard deviation over {len(next(iter(results.values())))} seeds.",
        f"{_SEEDS} The gain is paired by seed. alpha 1 turns the structure term off, and 0 the feature term.",
        markdown_table(["alpha", "aligned", "equal weights", "gain"], rows),
        "![AP50 by alpha, with bands of one standard deviation](study-alpha.svg)",
    ]
    return "\n\n".join(parts) + "\n"


def alpha_plot(results: Results, params: Params) -> str:
    curves = {
        title: [
            (float(alpha), *_band(values))
            for (_, alpha), runs in results.items()
            if (values := values_at(runs, params.data.dataset, name, "AP50"))
        ]
        for title, name in (("aligned", "multimodal"), ("equal weights", EQUAL_WEIGHTS))
    }
    ends = [value for points in curves.values() for _, *band in points for value in band] or [0.0]
    return render("bands.svg", curves=curves, low=int(min(ends)) - 1, high=int(max(ends)) + 2)


def seed_tables(results: Results, params: Params) -> str:
    (runs,), dataset = results.values(), params.data.dataset
    figures = {name: values_at(runs, dataset, name, "AP50") for name in runs[0].metrics[dataset]}
    figures["alignment's gain"] = values_at(runs, "alignment", "gain", "AP50")
    rows = [[name, spread(values), min(values), max(values)] for name, values in figures.items() if values]
    parts = [
        f"# The spread over {len(runs)} seeds on {dataset}",
        f"Box AP50 with nothing changed but the seed. {_SEEDS} A smaller difference means nothing.",
        markdown_table(["classifier", "mean ± standard deviation", "least", "most"], rows),
    ]
    return "\n\n".join(parts) + "\n"


def _band(values: Sequence[float]) -> tuple[float, float, float]:
    mean, deviation = fmean(values), stdev(values) if len(values) > 1 else 0.0
    return mean - deviation, mean, mean + deviation
