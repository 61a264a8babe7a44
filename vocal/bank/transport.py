"""Fused Gromov-Wasserstein transport with relaxed marginals.

For each problem, over couplings A >= 0 whose entries sum to 1, minimise

    alpha <M, A> + (1 - alpha) sum_ijkl (R_ik - S_jl)^2 A_ij A_kl
    + penalty (KL(A 1 | a) + KL(A^T 1 | b)) + entropy KL(A | a b^T)

With fixed marginals, a sum weighted by A could not depend on alpha. Relaxed, they say how far to
trust each input. The objective is not convex: both solvers descend from a b^T to a local minimum.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor

_TOLERANCE, _KERNEL_TOLERANCE, _MAX_STEPS = 1e-6, 1e-2, 3000
_FIRST_STEP, _SHRINK, _GROW, _MOMENTUM = 0.5, 0.7, 1.1, 0.4
_FULL_STEPS = 60
_WORTH_COPYING = 0.7  # the batch drops its solved problems when fewer than this share are left


@dataclass(frozen=True)
class Problems:
    """A padded batch in float64. Padding has weight 0; each row of weights sums to 1."""

    cost: Tensor  # M, (B, I, J)
    source_distances: Tensor  # R, (B, I, I), symmetric
    target_distances: Tensor  # S, (B, J, J), symmetric
    source_weights: Tensor  # a, (B, I)
    target_weights: Tensor  # b, (B, J)

    def __getitem__(self, rows: Tensor) -> "Problems":
        return Problems(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def _squared(self) -> tuple[Tensor, Tensor]:
        return self.source_distances.square(), self.target_distances.square()

    def independent_coupling(self) -> Tensor:
        return self.source_weights[:, :, None] * self.target_weights[:, None, :]

    def distortion(self, coupling: Tensor) -> Tensor:
        """sum_kl (R_ik - S_jl)^2 A_kl -> (B, I, J)"""
        source, target = self._squared
        sides = source @ coupling.sum(2, keepdim=True) + coupling.sum(1, keepdim=True) @ target
        return sides.baddbmm_(self.source_distances @ coupling, self.target_distances, alpha=-2)

    def fused_cost(self, coupling: Tensor, alpha: float) -> Tensor:
        """The objective's first two terms, which are the paper's Eq. 6 -> (B,)"""
        return ((alpha * self.cost + (1 - alpha) * self.distortion(coupling)) * coupling).sum((1, 2))


def solve_batched(problems: Problems, alpha: float, penalty: float, entropy: float) -> Tensor:
    """Couplings (B, I, J), by linearising the structure term and taking an unbalanced Sinkhorn step.

    Full steps can swing between two couplings for ever, so a problem's step shrinks whenever it turns
    back. Some then circle among several, so the largest step falls with time too. Each result is kept as it
    converges, and so does not depend on the other problems.
    """
    coupling = problems.independent_coupling()
    result, rows = coupling.clone(), torch.arange(len(coupling), device=coupling.device)
    unsolved, step = (
        torch.ones_like(rows, dtype=torch.bool),
        torch.full_like(coupling[:, :1, :1], _FIRST_STEP),
    )
    kernel, velocity, change = (torch.zeros_like(coupling) for _ in range(3))
    target_scaling, damping = torch.zeros_like(coupling[:, :1]), penalty / (penalty + entropy)
    for count in range(1, _MAX_STEPS + 1):
        wanted = problems.distortion(coupling).mul_(-2 * (1 - alpha) / entropy)
        wanted.sub_(problems.cost, alpha=alpha / entropy)
        kernel += velocity.mul_(_MOMENTUM).addcmul_(step, wanted.sub_(kernel))
        log_a, log_b = problems.source_weights.log()[:, :, None], problems.target_weights.log()[:, None, :]
        logits = kernel + (log_a - damping * (kernel + (log_b + target_scaling)).logsumexp(2, keepdim=True))
        target_scaling = -damping * logits.logsumexp(1, keepdim=True)
        # A constant added to the cost only rescales the solution, so normalising enforces the mass.
        moved = logits.add_(log_b + target_scaling).flatten(1).softmax(1).view_as(logits)
        earlier, change, coupling = change, moved - coupling, moved
        turned = (change * earlier).sum((1, 2), keepdim=True) < 0
        step = (step * torch.where(turned, _SHRINK, _GROW)).clamp(max=min(1, _FULL_STEPS / count))
        solved = unsolved & (torch.linalg.vector_norm(change, dim=(1, 2)) < _TOLERANCE)
        # A coupling with all its mass in one place stands still while the kernel moves.
        solved &= torch.linalg.vector_norm(velocity, dim=(1, 2)) < _KERNEL_TOLERANCE
        result[rows[solved]] = coupling[solved]
        unsolved &= ~solved
        if not unsolved.any():
            break
        if unsolved.sum() < _WORTH_COPYING * len(unsolved):
            state = rows, coupling, kernel, velocity, change, step, target_scaling, unsolved
            problems = problems[unsolved]
            rows, coupling, kernel, velocity, change, step, target_scaling, unsolved = (
                part[unsolved] for part in state
            )
    result[rows[unsolved]] = coupling[unsolved]
    return result


def solve_with_pot(problems: Problems, alpha: float, penalty: float, entropy: float) -> Tensor:
    """The same couplings from POT's unbalanced solver, one problem at a time.

    POT leaves the mass free, and would shrink it to 0 against a positive cost. So the cost is shifted
    by the constant that makes mass 1 stationary, and the shift is refined until the mass is 1. POT
    alternates between two couplings; where they do not meet, its result is no minimum.
    """
    from ot.gromov import fused_unbalanced_gromov_wasserstein

    def divergence(found: Tensor, prior: Tensor) -> float:
        return float(torch.xlogy(found, found / prior).sum())

    result = torch.zeros_like(problems.cost)
    structure_scale = (2 * (1 - alpha)) ** 0.5  # POT's objective is twice ours, and has no 1 - alpha
    for index in range(len(result)):
        rows, columns = problems.source_weights[index] > 0, problems.target_weights[index] > 0
        one = Problems(
            problems.cost[index][rows][None, :, columns],
            problems.source_distances[index][rows][None, :, rows],
            problems.target_distances[index][columns][None, :, columns],
            problems.source_weights[index][None, rows],
            problems.target_weights[index][None, columns],
        )
        a, b = one.source_weights[0], one.target_weights[0]
        coupling = independent = one.independent_coupling()[0]
        for _ in range(20):
            marginals = divergence(coupling.sum(1), a) + divergence(coupling.sum(0), b)
            slope = 2 * alpha * one.cost + 4 * (1 - alpha) * one.distortion(coupling[None])
            shift = (slope * coupling).sum() + 4 * (
                penalty * marginals + entropy * divergence(coupling, independent)
            )
            plan, _ = fused_unbalanced_gromov_wasserstein(
                (structure_scale * one.source_distances[0]).cpu().numpy(),
                (structure_scale * one.target_distances[0]).cpu().numpy(),
                a.cpu().numpy(),
                b.cpu().numpy(),
                reg_marginals=penalty,
                epsilon=entropy,
                unbalanced_solver="sinkhorn_log",
                alpha=1,
                M=(2 * alpha * one.cost[0] - shift).cpu().numpy(),
                init_pi=coupling.cpu().numpy(),
            )
            coupling = torch.from_numpy(plan / plan.sum()).to(result)
            if abs(plan.sum() - 1) < 1e-5:
                break
        result[index][rows[:, None] & columns] = coupling.flatten()
    return result


SOLVERS = {"batched": solve_batched, "pot": solve_with_pot}
