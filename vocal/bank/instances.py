"""Where the vision classifier's training instances come from."""

import random
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor


class InstanceSource(Protocol):
    def __len__(self) -> int:
        """The number of classes."""

    def draw(self, class_index: int, count: int, views: int, rng: random.Random) -> Tensor:
        """(N, V, D): up to `count` different instances, at least one, in up to `views` views each."""


class PooledInstances:
    """Instances that are already embedded: one (N, V, D) tensor a class."""

    def __init__(self, pool: Sequence[Tensor]) -> None:
        self._pool = [instances for instances in pool if len(instances)]

    def __len__(self) -> int:
        return len(self._pool)

    def draw(self, class_index: int, count: int, views: int, rng: random.Random) -> Tensor:
        instances = self._pool[class_index]
        rows, columns = (
            torch.tensor(rng.sample(range(held), min(held, wanted)))
            for held, wanted in zip(instances.shape, (count, views), strict=False)
        )
        return instances[rows[:, None], columns].float()
