"""The error that users see, and how a program ends on it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from vocal.support.addresses import without_keys

_warned: set[str] = set()
_warning = threading.Lock()
_records: dict[int, list[str]] = {}


class VocalError(Exception):
    """A fault in the user's input or setup. The message names the cause and needs no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(without_keys(message))


def exit_on_error(main: Callable[[], object]) -> None:
    try:
        main()
    except VocalError as error:
        sys.exit(f"error: {error}")


def warn(message: str) -> None:
    message = without_keys(message)
    tqdm.write(f"warning: {message}", file=sys.stderr)  # clear of any progress bar
    for record in list(_records.values()):
        record.append(message)


@contextmanager
def recording_warnings() -> Iterator[list[str]]:
    """They are printed all the same."""
    record: list[str] = []
    _records[id(record)] = record
    try:
        yield record
    finally:
        del _records[id(record)]


def warn_once(message: str) -> None:
    with _warning:
        if message not in _warned:
            _warned.add(message)
            warn(message)


def warn_of(messages: list[str], shown: int = 30) -> None:
    for message in messages[:shown]:
        warn(message)
    if len(messages) > shown:
        warn(f"and {len(messages) - shown} more of that kind")


def abridge(items: list[str], shown: int = 5) -> str:
    """The first few items of a list that may be too long for a message."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest
