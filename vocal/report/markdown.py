"""Markdown tables."""

import re
from collections.abc import Iterable, Sequence


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[as_text(title) for title in header], ["---"] * len(header)]
    lines += [[as_text(value) for value in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_text(value: object) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, float):
        return f"{value:.1f}"
    # Class names are users' text: they must not end the cell or become markup.
    return re.sub(r"([\\`*|<>\[\]&])", r"\\\1", " ".join(str(value).split()))
