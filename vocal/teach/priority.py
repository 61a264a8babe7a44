"""Background work that stands still while the user waits for something."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch.overrides import TorchFunctionMode

_PATIENCE = 10.0  # seconds for one job. It may hold a lock that the urgent work needs.


class Stopped(BaseException):
    """It ends a thread from within a network, past any `except Exception`."""


class Priority:
    def __init__(self) -> None:
        self.stopping = False
        self._urgent, self._changed = 0, threading.Condition()

    @contextmanager
    def urgent(self) -> Iterator[None]:
        with self._changed:
            self._urgent += 1
        try:
            yield
        finally:
            with self._changed:
                self._urgent -= 1
                self._changed.notify_all()

    def giving_way(self) -> TorchFunctionMode:
        """Between any two of this thread's tensor operations, since a photo takes seconds."""
        patience = _PATIENCE

        def pause() -> None:
            nonlocal patience
            if self._urgent and patience > 0:
                start = time.monotonic()
                with self._changed:
                    self._changed.wait_for(lambda: not self._urgent, patience)
                patience -= time.monotonic() - start
            if self.stopping:
                raise Stopped

        return _Before(pause)


class _Before(TorchFunctionMode):
    def __init__(self, action: Callable[[], None]) -> None:
        super().__init__()
        self._action = action

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._action()
        return func(*args, **(kwargs or {}))
