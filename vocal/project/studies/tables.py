"""A study's report, from the results of each row's repeats."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from vocal.detectors.kinds import kind_for
from vocal.params import Params
from vocal.project.studies.experiments import Result
from vocal.report.markdown import markdown_table
from vocal.report.paper import SYNONYMS, lvis_table, transfer_table
from vocal.report.words import FAILING_WORDS, failing_words_table, gains_table

_BASELINE = ("names", "none")
_FIGURE_3 = (
    "The aggregator beats the mean at every number, by 2.5 mask APr with one example and 3.6 with five, "
    "and is best with five."
)


def classifier_tables(results: Mapping[tuple[str, bool], list[Result]], params: Params) -> str:
    dataset, keys = params.data.dataset, ["AP", "AP50", "AP50_base", "AP50_novel"]
    rows = [
        [name, "yes" if imagenet else "no", *(spread(values_at(runs, dataset, name, key)) for key in keys)]
        for (name, imagenet), runs in results.items()
    ]
    parts = [
        f"# Classifiers on {dataset}",
        f"Box AP in percent, from one `{params.detector.kind}` detector trained for each row.",
        kind_for(params).heads(params),
        markdown_table(["classifier", "ImageNet", *keys], rows),
    ]
    if dataset == "lvis":
        figures = {key: runs[0].metrics["lvis"][key[0]] for key, runs in results.items()}
        fused = [runs[0] for (name, _), runs in results.items() if name == "multimodal"]
        parts += ["## Beside the paper", lvis_table(figures)]
        parts += [transfer_table(result.metrics, "multimodal") for result in fused[-1:]]
    return "\n\n".join(filter(None, parts)) + "\n"


def example_tables(results: Mapping[tuple[str, str], list[Result]], params: Params) -> str:
    dataset, counts = params.data.dataset, dict.fromkeys(count for _, count in results)
    figures: dict[str, tuple[str, ...]] = {
        "Box AP50 on the novel classes": ("AP50_novel",),
        "Box AP50 on all classes": ("AP50",),
    }
    if dataset == "lvis":
        (name, _), runs = next(iter(results.items()))
        has_masks = "mask" in runs[0].metrics[dataset][name]
        figures = ({"Mask APr": ("mask", "APr")} if has_masks else {"Box APr": ("APr",)}) | figures
    parts = [
        f"# The number of examples on {dataset}",
        f"In percent, from one `{params.detector.kind}` detector trained for each classifier and number. "
        "`gain` is the aggregator's (`vision`) over the plain mean (`vision_mean`). Another seed can "
        "move it by several points; `vocal study seeds` measures that.",
    ]
    for title, path in figures.items():
        rows = []
        for count in counts:
            ours, plain = (
                values_at(results[name, count], dataset, name, *path) for name in ("vision", "vision_mean")
            )
            rows.append(
                [count, spread(ours), spread(plain), fmean(ours) - fmean(plain) if ours and plain else None]
            )
        parts += [f"## {title}", markdown_table(["examples a class", "vision", "vision_mean", "gain"], rows)]
    parts += ["## The paper's Figure 3, for CenterNet2 on LVIS (not ours)", _FIGURE_3]
    return "\n\n".join(parts) + "\n"


def strategy_tables(results: Mapping[tuple[str, str], list[Result]], params: Params) -> str:
    dataset, baseline = params.data.dataset, results[_BASELINE]
    classifiers = list(baseline[0].by_class)
    parts = [
        f"# Synonym strategies for `{params.detector.kind}` on {dataset}",
        f"Box AP50 on the classes that have synonyms, as the mean of {len(baseline)} trainings ± their "
        "standard deviation. `over sets` is the standard deviation over the synonym sets, `kept` is synonyms "
        "over names in percent, and `held out` is for synonyms that training never saw.",
    ]
    for classifier in classifiers:
        parts += [f"## {classifier}", _strategy_table(results, dataset, classifier)]
    words_only = "text" if "text" in classifiers else classifiers[0]
    averages = {key: values_at(runs, dataset, words_only, "synonyms", "avg") for key, runs in results.items()}
    if averages.pop(_BASELINE):
        best = max(averages, key=lambda key: fmean(averages[key]))
        before, after = ([run.by_class[words_only] for run in runs] for runs in (baseline, results[best]))
        title = f"{best[0]}, pivots {best[1]}"
        parts += [f"## Gain and loss by class ({words_only})", gains_table(before, after, ["names", title])]
        parts += [f"## Words that fail ({words_only}; {title})", FAILING_WORDS, failing_words_table(after)]
    shares = [
        [
            pivots,
            *(
                spread([100 * v for v in values_at(runs[:1], "backtranslation", "synonym_share", key)])
                for key in ("before", "after")
            ),
        ]
        for (strategy, pivots), runs in results.items()
        if strategy == "names"
    ]
    published = [[*key, *figures] for key, figures in SYNONYMS.items()]
    parts += [
        "## Percent of class mentions that use a synonym",
        markdown_table(["pivots", "before", "after"], shares),
        "## The paper's figures, for BARON on all of COCO (not ours)",
        markdown_table(["strategy", "pivots", "names", "synonyms", "over sets", "average"], published),
    ]
    return "\n\n".join(parts) + "\n"


def _strategy_table(results: Mapping[tuple[str, str], list[Result]], dataset: str, classifier: str) -> str:
    rows = []
    for key, runs in results.items():
        names, mean, deviation, average = (
            values_at(runs, dataset, classifier, "synonyms", figure)
            for figure in ("names", "mean", "std", "avg")
        )
        kept = 100 * fmean(mean) / fmean(names) if mean and any(names) else None
        held_out = values_at(runs, dataset, classifier, "held_out_synonyms", "mean")
        over_sets = fmean(deviation) if deviation else None
        rows.append([*key, spread(names), spread(mean), over_sets, spread(average), kept, spread(held_out)])
    header = ["strategy", "pivots", "names", "synonyms", "over sets", "average", "kept", "held out"]
    return markdown_table(header, rows)


def values_at(runs: Sequence[Result], *path: str) -> list[float]:
    found: list[Any] = [run.metrics for run in runs]
    for key in path:
        found = [part[key] for part in found]
    return [value for value in found if value is not None]


def spread(values: Sequence[float]) -> str | float | None:
    if len(values) < 2:
        return values[0] if values else None
    return f"{fmean(values):.1f} ± {stdev(values):.1f}"
