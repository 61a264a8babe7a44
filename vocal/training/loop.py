"""The training loop. It averages the weights, and goes on after an interruption."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vocal.support.errors import VocalError
from vocal.support.progress import progress
from vocal.support.resume import Resumable

_WARM_UP, _LAST_RATE, _DECAY = 0.08, 0.1, 0.01
_AVERAGED_STEPS, _SAVE_SECONDS = 50, 60

Group = tuple[Sequence[nn.Parameter], float]  # with their learning rate


def _adamw(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    return torch.optim.AdamW(groups, weight_decay=_DECAY, fused=groups[0]["params"][0].device.type != "mps")


def optimise(
    groups: Sequence[Group],
    losses_at: Callable[[int], Iterable[Tensor]],
    steps: int,
    checkpoint: Path | None = None,
    deadline: float = math.inf,
    optimiser_for: Callable[[list[dict[str, Any]]], torch.optim.Optimizer] = _adamw,
) -> int:
    """Leave the parameters at their running average, and return the steps taken.

    A step's losses are those of parts of its batch. The schedule hurries if it would not end by the
    `deadline`, which is a time of `time.monotonic`.
    """
    live = nn.ParameterList(part for parts, _ in groups for part in parts)
    average = nn.ParameterList(nn.Parameter(part.detach().clone(), requires_grad=False) for part in live)
    optimiser = optimiser_for([{"params": parts} for parts, _ in groups])
    state = Resumable(checkpoint, {"live": live, "average": average, "optimiser": optimiser}, _SAVE_SECONDS)
    started, taken = time.monotonic(), state.step
    first = taken / steps
    for step in progress(range(state.step, steps), "Training"):
        elapsed = (time.monotonic() - started) / max(deadline - started, 1e-9)
        if (done := max(step / steps, first + (1 - first) * elapsed)) >= 1 and step:
            break
        cosine = _LAST_RATE + (1 - _LAST_RATE) * (1 + math.cos(math.pi * done)) / 2
        for group, (_, rate) in zip(optimiser.param_groups, groups, strict=True):
            group["lr"] = rate * min((done + 1 / steps) / _WARM_UP, cosine)
        total = torch.zeros((), device=live[0].device)
        for loss in losses_at(step):
            loss.backward()
            total += loss.detach()
        if not (total + nn.utils.clip_grad_norm_(live, 1.0)).isfinite():
            raise VocalError(
                f"training stopped at step {step + 1}: its loss is not finite; try the device cpu"
            )
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            for mean, part in zip(average, live, strict=True):
                mean.lerp_(part, max(1 / _AVERAGED_STEPS, 4 / (step + 4)))
        state.reached(taken := step + 1)
    state.save(steps)
    live.load_state_dict(average.state_dict())
    return taken
