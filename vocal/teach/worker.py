"""Long work in a process of its own, so that it can be cancelled and answers do not wait for it."""

import _thread
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from vocal.support.errors import VocalError
from vocal.support.progress import told_to
from vocal.support.startup import limit_garbage_collection

_PATIENCE = 10.0  # seconds for a cancelled process to tidy up
_NICENESS, _FEWEST_TIMED = 5, 3


@dataclass(frozen=True)
class Stage:
    title: str = ""
    done: int = 0
    total: int | None = None
    seconds_left: int | None = None
    again: bool = False  # one of this title has ended before


class Worker:
    """`work` is pickled, so it is a function of a module, or a `partial` of one."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.stage, self.started, self.cancelled = Stage(), time.monotonic(), False
        self.error: str | None = None
        context = multiprocessing.get_context("spawn")  # a fork would copy the locks that threads hold
        news, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_main, args=(work, sender), daemon=True)
        self._process.start()
        sender.close()
        self._listener = threading.Thread(target=self._listen, args=[news], daemon=True)
        self._listener.start()

    @property
    def running(self) -> bool:
        return self._listener.is_alive()

    def cancel(self) -> None:
        """The process has ended when this returns."""
        if self.running:
            self.cancelled = True
            for end in (self._process.terminate, self._process.kill):
                end()
                self._listener.join(_PATIENCE)

    def _listen(self, news: Connection) -> None:
        with news, suppress(EOFError, OSError):
            while True:
                if isinstance(message := news.recv(), Stage):
                    self.stage = message
                else:
                    self.error = message
        self._process.join()
        if (code := self._process.exitcode) and not self.cancelled and not self.error:
            cause = "perhaps for lack of memory" if code < 0 else "see the terminal"
            self.error = f"its process ended with the code {code}; {cause}"


class _Teller:
    """A `Listener` that sends each item's `Stage`, timed from the second item on, as the first is slow."""

    def __init__(self, sender: Connection) -> None:
        self._sender, self._firsts = sender, dict[str, tuple[int, float]]()
        self._ended: set[str] = set()

    def __call__(self, title: str, done: int | None, total: int | None) -> None:
        if done is None:
            self._firsts.pop(title, None)
            self._ended.add(title)
            return self._sender.send(Stage())
        now, left = time.monotonic(), None
        first, since = self._firsts.setdefault(title, (done + 1, now))
        if done == first:
            self._firsts[title] = first, now
        elif total and done - first >= _FEWEST_TIMED:
            left = round((total - done) * (now - since) / (done - first))
        self._sender.send(Stage(title, done, total, left, title in self._ended))


def _main(work: Callable[[], object], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server, which then cancels
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that scratch files are removed
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    limit_garbage_collection()
    try:
        with told_to(_Teller(sender)):
            work()
    except VocalError as error:
        sender.send(str(error))
    except BrokenPipeError:  # the server is gone
        pass


def _end_with_the_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        _thread.interrupt_main(signal.SIGTERM)
