"""The error that users see, and how a program ends on it."""

import sys
from collections.abc import Callable

from tqdm import tqdm


class VocalError(Exception):
    """A fault in the user's input or setup. The message names the cause and needs no traceback."""


def exit_on_error(main: Callable[[], object]) -> None:
    try:
        main()
    except VocalError as error:
        sys.exit(f"error: {error}")


def warn(message: str) -> None:
    tqdm.write(f"warning: {message}", file=sys.stderr)  # clear of any progress bar


def abridge(items: list[str], shown: int = 5) -> str:
    """The first few items of a list that may be too long for a message."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest
