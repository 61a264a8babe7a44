"""Fused Gromov-Wasserstein transport with relaxed marginals.

For each problem, over couplings A >= 0 whose entries sum to 1, minimise

    alpha <M, A> + (1 - alpha) sum_ijkl (R_ik - S_jl)^2 A_ij A_kl
    + penalty (KL(A 1 | a) + KL(A^T 1 | b)) + entropy KL(A | a b^T)

With fixed marginals, a sum weighted by A could not depend on alpha. Relaxed, they say how far to
trust each input. The objective is not convex: both solvers descend from a b^T to a local minimum.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_TOLERANCE = 1e-9
_MAX_LINEARISATIONS = 1000
_SINKHORN_STEPS = 5


@dataclass(frozen=True)
class Problems:
    """A padded batch in float64. Padding has weight 0; each row of weights sums to 1."""

    cost: Tensor  # M, (B, I, J)
    source_distances: Tensor  # R, (B, I, I), symmetric
    target_distances: Tensor  # S, (B, J, J), symmetric
    source_weights: Tensor  # a, (B, I)
    target_weights: Tensor  # b, (B, J)

    def __getitem__(self, rows: Tensor) -> "Problems":
        return Problems(*(part[rows] for part in vars(self).values()))

    def independent_coupling(self) -> Tensor:
        return self.source_weights[:, :, None] * self.target_weights[:, None, :]

    def distortion(self, coupling: Tensor) -> Tensor:
        """sum_kl (R_ik - S_jl)^2 A_kl -> (B, I, J)"""
        source, target = self.source_distances, self.target_distances
        return (
            source.square() @ coupling.sum(2, keepdim=True)
            + coupling.sum(1, keepdim=True) @ target.square()
            - 2 * source @ coupling @ target
        )

    def fused_cost(self, coupling: Tensor, alpha: float) -> Tensor:
        """The objective's first two terms, which are the paper's Eq. 6 -> (B,)"""
        return ((alpha * self.cost + (1 - alpha) * self.distortion(coupling)) * coupling).sum((1, 2))


def solve_batched(problems: Problems, alpha: float, penalty: float, entropy: float) -> Tensor:
    """Couplings (B, I, J), by linearising the structure term and taking unbalanced Sinkhorn steps.

    A problem leaves the batch when it has converged, so its result does not depend on the others.
    """
    result = coupling = problems.independent_coupling()
    unsolved = torch.arange(len(result), device=result.device)
    target_scaling = torch.zeros_like(problems.target_weights)[:, None, :]
    damping = penalty / (penalty + entropy)
    for _ in range(_MAX_LINEARISATIONS):
        log_a, log_b = problems.source_weights.log()[:, :, None], problems.target_weights.log()[:, None, :]
        kernel = -(alpha * problems.cost + 2 * (1 - alpha) * problems.distortion(coupling)) / entropy
        for _ in range(_SINKHORN_STEPS):
            source_scaling = -damping * (kernel + log_b + target_scaling).logsumexp(2, keepdim=True)
            target_scaling = -damping * (kernel + log_a + source_scaling).logsumexp(1, keepdim=True)
        # A constant added to the cost only rescales the solution, so normalising enforces the mass.
        logits = kernel + log_a + source_scaling + log_b + target_scaling
        previous, coupling = coupling, logits.flatten(1).softmax(1).view_as(logits)
        moving = (coupling - previous).abs().amax((1, 2)) > _TOLERANCE
        result[unsolved] = coupling
        if not moving.any():
            break
        problems, unsolved = problems[moving], unsolved[moving]
        coupling, target_scaling = coupling[moving], target_scaling[moving]
    return result


def solve_with_pot(problems: Problems, alpha: float, penalty: float, entropy: float) -> Tensor:
    """The same couplings from POT's unbalanced solver, one problem at a time.

    POT leaves the mass free, and would shrink it to 0 against a positive cost. So the cost is shifted
    by the constant that makes mass 1 stationary, and the shift is refined until the mass is 1.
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
