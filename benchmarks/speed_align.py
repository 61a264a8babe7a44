"""Aligning generated classes of 5 texts and 25 views, beside POT class by class."""

import time
from collections.abc import Callable
from dataclasses import astuple

import ot
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.bank.transport import Problems, solve_batched, solve_with_pot
from vocal.params import Params

_CLASSES, _TEXTS, _VIEWS, _WIDTH = 1203, 5, 25, 64
_SAMPLED = 20  # classes for the unbalanced solver; all of them would take it many minutes


def generated(classes: int) -> Problems:
    torch.manual_seed(0)
    meanings = torch.randn(classes, 1, _WIDTH, dtype=torch.float64)
    said, seen = (normalize(meanings + torch.randn(classes, n, _WIDTH), dim=-1) for n in (_TEXTS, _VIEWS))
    weights = (torch.full((classes, n), 1 / n, dtype=torch.float64) for n in (_TEXTS, _VIEWS))
    return Problems(
        torch.cdist(said, seen).square(), torch.cdist(said, said), torch.cdist(seen, seen), *weights
    )


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    params, problems, tenfold = Params(), generated(_CLASSES), generated(10 * _CLASSES)
    settings = params.alpha, params.align.marginal_penalty, params.align.entropy
    arrays = [part.numpy() for part in astuple(problems)]

    def balanced() -> None:
        for parts in zip(*arrays, strict=True):
            ot.gromov.fused_gromov_wasserstein(*parts, symmetric=True, alpha=1 - params.alpha)

    sample = problems[torch.arange(_SAMPLED)]
    found: list[Tensor] = []
    unbalanced = seconds(lambda: found.append(solve_with_pot(sample, *settings)), 1) * _CLASSES / _SAMPLED
    ours, theirs = seconds(lambda: solve_batched(problems, *settings)), seconds(balanced)
    our_cost = sample.fused_cost(solve_batched(sample, *settings), params.alpha).mean()
    their_cost = sample.fused_cost(found[0], params.alpha).mean()
    print(f"{_CLASSES} classes: {ours:.2f} s; fused cost {our_cost:.3f}, and {their_cost:.3f} from POT")
    print(f"POT, unbalanced, scaled up from {_SAMPLED} classes: {unbalanced / ours:.0f} times ours")
    print(f"POT, balanced: {theirs / ours:.1f} times ours")
    print(f"Ten times the classes: {seconds(lambda: solve_batched(tenfold, *settings)) / ours:.1f} times")


if __name__ == "__main__":
    main()
