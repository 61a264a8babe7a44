"""The numbers and bullets of a list that was copied from elsewhere."""

import re
from itertools import pairwise
from pathlib import Path

from vocal.support.errors import warn

# `1.`, `1)`, `(1)`, `[1]`, `1 -` and their Chinese forms, or a bullet. `1.5 l bottle` has none.
_MARK = re.compile(
    r"([(\[\uff08]?\d+(\.?[)\]\uff09\u3001]|[.\uff0e](?!\d)|\s+[-\u2013]\s)|[-*\u2022]\s)\s*(?=\S)"
)
_NUMBER = re.compile(r"(\d{1,9})[\s:,;=|\uff1a]+(\S.*)")


def without_numbering(lines: list[str], path: Path) -> list[str]:
    """A bare number may be part of a name, as in `2 euro coin`. It goes only where the lines count up."""
    found = [match for line in lines if (match := _NUMBER.fullmatch(line))]
    marked = [line for line in lines if _MARK.match(line)]
    if len(found) == len(lines) > max(1, len(marked)) and _count_up(found):
        warn(f"{path}: took the numbers for the list's own; a name that starts with one needs quotes")
        lines = [match[2] for match in found]
        marked = [line for line in lines if _MARK.match(line)]
    if 2 * len(marked) <= len(lines):
        return lines
    return [line[mark.end() :] if (mark := _MARK.match(line)) else line for line in lines]


def _count_up(found: list[re.Match[str]]) -> bool:
    """One by one, or from 0 or 1 with gaps, as COCO's ids do. Names that would then repeat need them."""
    steps = {int(second[1]) - int(first[1]) for first, second in pairwise(found)}
    distinct = len({match[2].casefold() for match in found})
    # A long list may have a name twice, as ImageNet has `crane`.
    return distinct >= 0.95 * len(found) and (steps == {1} or (min(steps) > 0 and int(found[0][1]) <= 1))
