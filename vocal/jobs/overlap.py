"""Work on another thread, a few items apart: FFmpeg and PyTorch run without Python's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")
U = TypeVar("U")
_WAITING = 4


def mapped_ahead(work: Callable[[T], U], items: Iterable[T], most: int) -> Iterator[U]:
    """In order, with up to `most` items at work while the caller has the last result.

    They share out PyTorch's threads, which gain less from working together on one small picture.
    """
    cores = torch.get_num_threads()
    threads = min(most, cores)
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(cores // threads,))
    started: deque[Future[U]] = deque()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


@contextmanager
def in_background() -> Iterator[Callable[[Callable[[], object]], None]]:
    """The block hands over tasks, which run in order. One's error is raised at a later one, or at the end."""
    started: deque[Future[object]] = deque()

    def hand_over(task: Callable[[], object]) -> None:
        started.append(pool.submit(task))
        while started and (len(started) > _WAITING or started[0].done()):
            started.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield hand_over
        for task in started:
            task.result()
