"""Progress bars that also read well in a log file."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """Work that ends within a second shows no bar."""
    return tqdm(items, desc=title, total=total, delay=1, mininterval=0.2 if sys.stderr.isatty() else 20)


def batches(items: Sequence[T], size: int, title: str) -> Iterator[Sequence[T]]:
    for start in progress(range(0, len(items), size), title) if items else ():
        yield items[start : start + size]
