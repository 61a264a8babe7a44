"""One threshold for all classes, or one for each."""

from collections.abc import Mapping, Sequence
from typing import SupportsFloat

from vocal.support.errors import VocalError, abridge

Threshold = float | Mapping[str, float] | None


def checked(threshold: float, name: str | None = None) -> float:
    if not isinstance(threshold, SupportsFloat) or not 0 <= float(threshold) <= 1:
        whose = f" of {name!r}" if name else ""
        raise VocalError(f"the threshold{whose} cannot be {threshold}; it accepts a number from 0 to 1")
    return float(threshold)


def class_named(text: str, names: Sequence[str]) -> str:
    """In any letter case, with any spaces."""
    for spelt in (str, lambda name: " ".join(str(name).casefold().split())):
        if matches := [name for name in names if spelt(name) == spelt(text)]:
            return matches[0]
    raise VocalError(f"the detector has no class {text!r}; it has {abridge(list(names), 20)}")


def by_class(thresholds: Mapping[str, float], names: Sequence[str]) -> dict[str, float]:
    known = set(names)
    return {
        name if name in known else class_named(name, names): checked(value, name)
        for name, value in thresholds.items()
    }
