"""Each claim as a difference between two rows, with its error over the classes."""

from collections.abc import Collection, Mapping
from statistics import fmean, stdev
from typing import Any

from vocal.project.studies.experiments import Result
from vocal.report.markdown import markdown_table

Rows = Mapping[Any, list[Result]]
ByClass = dict[str, float]

_CLASSIFIERS = (
    ("multimodal", "text"),
    ("multimodal", "vision"),
    ("multimodal", "vision_mean_text"),
    ("multimodal", "multimodal, alpha 1"),
    ("vision", "vision_mean"),
    ("text", "name"),
    ("text", "text_descriptions"),
)
_NAMES, _ENRICHED, _CURRICULUM = ((strategy, "none") for strategy in ("names", "enriched", "curriculum"))
_STRATEGIES = (
    (("names", "de"), _NAMES),
    (_ENRICHED, _NAMES),
    (_CURRICULUM, _NAMES),
    (_CURRICULUM, _ENRICHED),
    (_CURRICULUM, ("anti_curriculum", "none")),
    (("sampled", "none"), _NAMES),
)


def claims_report(classifiers: Rows, examples: Rows, synonyms: Rows, novel: Collection[str]) -> str:
    pairs = [(f"{a} - {b}", classifiers[a, False], classifiers[b, False]) for a, b in _CLASSIFIERS]
    counts = dict.fromkeys(count for _, count in examples)
    pairs += [
        (f"vision - vision_mean, with {k}", examples["vision", k], examples["vision_mean", k]) for k in counts
    ]
    pairs += [
        (f"vision with 5 - with {k}", examples["vision", "5"], examples["vision", k]) for k in ("1", "10")
    ]
    first = [
        [title, *(_difference(_by_class(a), _by_class(b), among) for among in (novel, _by_class(a)))]
        for title, a, b in pairs
    ]
    renamed = _by_class(synonyms[_NAMES], "synonyms")
    second = [["synonyms - names", _difference(renamed, _by_class(synonyms[_NAMES]), renamed), None]]
    for a, b in _STRATEGIES:
        cells = (
            _difference(_by_class(synonyms[a], key), _by_class(synonyms[b], key), renamed)
            for key in ("synonyms", "name")
        )
        second.append([f"{', '.join(a)} - {', '.join(b)}", *cells])
    parts = [
        "# Differences in AP50",
        "Each is the mean over classes ± two standard errors over them.",
        markdown_table(["first paper", "novel classes", "all classes"], first),
        markdown_table([f"second paper, {len(renamed)} classes", "under synonyms", "under names"], second),
    ]
    return "\n\n".join(parts) + "\n"


def _by_class(runs: list[Result], key: str = "name") -> ByClass:
    """AP50, as the mean of the repeats."""
    tables = [table for run in runs for table in run.by_class.values()]
    return {
        name: fmean(t[name][key] for t in tables) for name, row in tables[0].items() if row[key] is not None
    }


def _difference(first: ByClass, second: ByClass, among: Collection[str]) -> str:
    gains = [first[name] - second[name] for name in among]
    return f"{fmean(gains):+.2f} ± {2 * stdev(gains) / len(gains) ** 0.5:.2f}"
