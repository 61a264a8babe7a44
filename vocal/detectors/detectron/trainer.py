"""The training loop.

A step is a fixed number of batches, dealt out to the processes. So one GPU follows the same recipe as
eight, only more slowly, and a run can resume with another number of them.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from detectron2.utils import comm
from torch import Tensor, distributed, nn

from vocal.detectors.processes import sent_by, writes_files
from vocal.support.errors import VocalError
from vocal.support.progress import progress
from vocal.support.resume import Resumable
from vocal.support.runtime import best_device
from vocal.support.seeds import seed_for

_LOADER_THREADS = 4
_HISTORY_POINTS = 500
_LEAST_SCALE = 2**-10  # the scaler starts at 2**16, and halves it at each step that it skips


@dataclass(frozen=True)
class Recipe:
    title: str
    steps: int
    batches_per_step: int
    batches: Iterable[Callable[[], Any]]  # endless; each entry loads one batch
    losses: Callable[[int, list[Any]], Iterator[dict[str, Tensor]]]  # (step, batches) -> those of each
    optimiser: torch.optim.Optimizer
    rate: Callable[[int], float]  # step -> learning rate
    clip: Callable[[list[nn.Parameter]], object]
    dtype: torch.dtype
    seed: int


def warm_up(step: int, steps: int, start: float) -> float:
    """A factor that rises linearly from `start` to 1."""
    return start + (1 - start) * step / steps if step < steps else 1.0


def summed_over_processes(values: Tensor) -> Tensor:
    if comm.get_world_size() > 1:
        distributed.all_reduce(values)
    return values


def train(model: nn.Module, recipe: Recipe, checkpoint: Path, save_seconds: float) -> list[dict[str, float]]:
    """Train in place, from `checkpoint` if it exists, and return the losses along the way.

    The last checkpoint stays, so that a later phase or a rerun does not pay for this one again.
    """
    rank, processes = comm.get_rank(), comm.get_world_size()
    if recipe.batches_per_step % processes:
        raise VocalError(f"{processes} processes cannot share batches_per_step, {recipe.batches_per_step}")
    share = recipe.batches_per_step // processes
    scaler = torch.amp.GradScaler(best_device().type, enabled=recipe.dtype == torch.float16)
    parts: dict[str, Any] = {"model": model, "optimiser": recipe.optimiser, "scaler": scaler}
    run = Resumable(checkpoint, parts, save_seconds, writes=writes_files())
    if len(set(comm.all_gather(checkpoint.name))) > 1:
        raise VocalError(
            "the machines differ in their code, params.yaml, photos, boxes, captions, starting weights or "
            "number format; give each the same project and data, and GPUs of one kind"
        )
    if len(set(reached := comm.all_gather(run.step))) > 1:  # each machine may have a cache of its own
        run.restore(sent_by(reached.index(max(reached)), run.state(run.step)))

    first, last = (step * recipe.batches_per_step for step in (run.step, recipe.steps))
    loaded = _loaded_ahead(islice(recipe.batches, first + rank, last, processes), share)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    steps = range(run.step, recipe.steps)
    model.train()
    for step in progress(steps, recipe.title) if writes_files() else steps:
        totals: Counter[str] = Counter()
        computed = recipe.losses(step, list(islice(loaded, share)))
        for index in range(rank, recipe.batches_per_step, processes):
            torch.manual_seed(seed_for(recipe.seed, recipe.title, step, index))
            losses = next(computed)
            scaler.scale(torch.stack(list(losses.values())).sum() / recipe.batches_per_step).backward()
            totals.update({name: loss.item() / recipe.batches_per_step for name, loss in losses.items()})
        totals = _summed(comm.all_gather(totals))  # so that all processes record, and stop, alike
        if not math.isfinite(totals.total()) and not scaler.is_enabled():
            raise VocalError(f"the loss is not finite at step {step}; lower the learning rate")
        _sum_gradients(parameters)
        scaler.unscale_(recipe.optimiser)
        recipe.clip(parameters)
        for group in recipe.optimiser.param_groups:
            group["lr"] = recipe.rate(step)
        scaler.step(recipe.optimiser)
        scaler.update()
        if scaler.get_scale() < _LEAST_SCALE:
            raise VocalError(
                f"every step overflows in float16, up to step {step}; lower the learning rate, or set "
                "precision to float32"
            )
        recipe.optimiser.zero_grad()
        if step % math.ceil(recipe.steps / _HISTORY_POINTS) == 0 and math.isfinite(totals.total()):
            run.history.append({"step": step, "loss": totals.total(), **totals})
        run.reached(step + 1)
    if steps:
        run.save(recipe.steps)
    comm.synchronize()
    model.eval()
    return run.history


def _summed(parts: list[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)  # `+` would drop what is zero or not a number
    return total


def _sum_gradients(parameters: list[nn.Parameter]) -> None:
    for parameter in parameters:
        if parameter.grad is None:  # a batch with image labels alone reaches no box or mask layer
            parameter.grad = torch.zeros_like(parameter)
    if comm.get_world_size() > 1:
        # Flattened, because processes may lay one gradient out differently in memory.
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        total = summed_over_processes(torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, part in zip(gradients, total.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(part.view(gradient.shape))


def _loaded_ahead(loaders: Iterable[Callable[[], Any]], ahead: int) -> Iterator[Any]:
    """Threads are enough, as Pillow decodes and resizes outside the GIL, and they copy no table."""
    pl.Series(np.zeros(1))  # Polars looks NumPy up on first use, and fails if two threads do so at once
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(_LOADER_THREADS) as pool:
        for loader in loaders:
            pending.append(pool.submit(loader))
            if len(pending) > ahead + _LOADER_THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
