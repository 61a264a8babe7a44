"""Tables of how single classes fare under synonyms, from `reports/classes.json`."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from vocal.report.markdown import markdown_table

ByClass = Mapping[str, Mapping[str, Any]]

FAILING_WORDS = "A word fails if it keeps less than half of the AP50 that the class has under its name."
_LARGEST_CHANGES = 5


def failing_words_table(runs: Sequence[ByClass]) -> str:
    """Over one run or the mean of its repeats."""
    rows = []
    for name, first in runs[0].items():
        named = fmean(run[name]["name"] for run in runs)
        words = {word: fmean(run[name]["words"][word] for run in runs) for word in first["words"]}
        if failing := [f"{word} ({value:.1f})" for word, value in words.items() if value < named / 2]:
            rows.append([name, named, ", ".join(failing)])
    return (
        markdown_table(["class", "AP50 under its name", "words that fail"], rows) if rows else "None fails."
    )


def gains_table(baseline: Sequence[ByClass], other: Sequence[ByClass], titles: Sequence[str]) -> str:
    """The classes that gain and lose most under synonyms, as means over each side's repeats."""
    rows = []
    for name in (name for name, figures in baseline[0].items() if figures["synonyms"] is not None):
        before, after = (fmean(run[name]["synonyms"] for run in runs) for runs in (baseline, other))
        rows.append((name, before, after, after - before))
    rows.sort(key=lambda row: -row[3])
    del rows[_LARGEST_CHANGES:-_LARGEST_CHANGES]
    return markdown_table(["class", *titles, "change"], rows)
