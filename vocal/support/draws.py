"""Choosing some of many without chance."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def evenly(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[place * len(items) // count] for place in range(count)]
