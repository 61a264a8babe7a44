"""The vision classifier's training episodes, and drawing them ahead in other processes."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vocal.bank.aggregator import padded
from vocal.bank.instances import InstanceSource
from vocal.params import VisionParams
from vocal.support.errors import VocalError
from vocal.support.runtime import best_device

_MAX_VIEWS = 3
_QUERIES = 4
_STEPS_WORTH_A_START = 10


class Episode(NamedTuple):
    examples: Tensor  # (B, K, D), one set a class
    mask: Tensor  # (B, K)
    queries: Tensor  # (Q, D), other instances of the same classes
    answers: Tensor  # (Q,), rows of `examples`


def draw_episode(
    source: InstanceSource, classes: Sequence[int], params: VisionParams, rng: random.Random
) -> Episode:
    count, views = rng.randint(1, params.max_examples), rng.randint(1, _MAX_VIEWS)
    sets, queries = [], []
    for index in rng.sample(classes, min(len(classes), params.classes_per_step)):
        instances = source.draw(index, count + _QUERIES, views, rng)
        cut = max(1, min(count, len(instances) - 1))
        sets.append(instances[:cut].flatten(0, 1))
        queries.append(instances[cut:, 0] if len(instances) > 1 else instances[:, -1])
    answers = torch.arange(len(sets)).repeat_interleave(torch.tensor([len(rows) for rows in queries]))
    return Episode(*padded(sets), torch.cat(queries), answers)


def loader_count(steps: int) -> int:
    """A CPU spends its time in the encoder, which uses all cores already. A GPU waits for its pictures."""
    wanted = 8 if best_device().type == "cuda" else 2
    count = min(wanted, os.cpu_count() or 1, steps // _STEPS_WORTH_A_START)
    return count if count > 1 else 0


@dataclass(frozen=True)
class Loaders:
    """Processes that each open the source, with an encoder of their own, and draw whole episodes.

    Threads would not do: most of the work is augmenting, which draws from torch's global generator.
    """

    open_source: Callable[[], InstanceSource]  # must be picklable
    count: int

    def episodes(self, classes: Sequence[int], params: VisionParams, seeds: list[int]) -> Iterator[Episode]:
        """What `draw_episode` gives for each seed, in order."""
        threads = max(1, torch.get_num_threads() // self.count)
        for drawn in DataLoader(
            _Draws(self.open_source, classes, params, threads),
            batch_size=None,
            sampler=seeds,
            num_workers=self.count,
            multiprocessing_context="spawn",  # a forked process cannot use CUDA
        ):
            if isinstance(drawn, VocalError):
                raise drawn
            yield drawn


@dataclass
class _Draws(Dataset[Episode | VocalError]):
    open_source: Callable[[], InstanceSource]
    classes: Sequence[int]
    params: VisionParams
    threads: int

    @cached_property
    def source(self) -> InstanceSource:
        torch.set_num_threads(self.threads)
        return self.open_source()

    def __getitem__(self, seed: int) -> Episode | VocalError:
        try:
            return draw_episode(self.source, self.classes, self.params, random.Random(seed))
        except VocalError as error:  # raised here, it would reach the user inside a traceback
            return error
