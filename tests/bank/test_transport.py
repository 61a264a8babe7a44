from dataclasses import astuple

import numpy as np
import ot
import pytest
import torch
from torch.nn.functional import normalize

from vocal.bank.aggregator import padded
from vocal.bank.transport import Problems, solve_batched, solve_with_pot


def problems(seed, sizes):
    generator, parts = torch.Generator().manual_seed(seed), []
    for rows, columns in sizes:
        x, y = (0.25 * torch.randn(n, 4, generator=generator, dtype=torch.float64) for n in (rows, columns))
        a, b = (0.5 + torch.rand(n, generator=generator, dtype=torch.float64) for n in (rows, columns))
        parts.append((x, y, a / a.sum(), b / b.sum()))
    x, y, a, b = (padded(list(column))[0] for column in zip(*parts, strict=True))
    return Problems(torch.cdist(x, y).square(), torch.cdist(x, x), torch.cdist(y, y), a, b)


def arrays(batch):
    return [part[0].numpy() for part in astuple(batch)]


@pytest.mark.parametrize("alpha", [0.1, 0.5, 1.0])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_pots_unbalanced_solver(seed, alpha):
    batch = problems(seed, [(6, 10), (3, 5), (1, 4)])
    found, wanted = (solve(batch, alpha, 0.2, 0.1) for solve in (solve_batched, solve_with_pot))
    assert (found - batch.independent_coupling()).abs().max() > 0.01
    torch.testing.assert_close(found, wanted, atol=2e-4, rtol=0)


@pytest.mark.parametrize("alpha", [0.2, 0.7])
@pytest.mark.parametrize("seed", range(3))
def test_a_large_penalty_gives_pots_balanced_solution(seed, alpha):
    batch = problems(seed, [(5, 7)])
    wanted = ot.gromov.entropic_fused_gromov_wasserstein(
        *arrays(batch), epsilon=0.1, alpha=1 - alpha, tol=1e-12
    )
    np.testing.assert_allclose(solve_batched(batch, alpha, 1e6, 0.1)[0], wanted, atol=1e-5)


@pytest.mark.parametrize("alpha", [0.1, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_the_result_is_stationary_where_full_steps_would_swing(seed, alpha):
    torch.manual_seed(seed)
    x, y = (normalize(1 + torch.randn(4, n, 64, dtype=torch.float64), dim=-1) for n in (5, 25))
    a, b = (torch.full((4, n), 1 / n, dtype=torch.float64) for n in (5, 25))
    batch = Problems(torch.cdist(x, y).square(), torch.cdist(x, x), torch.cdist(y, y), a, b)
    logits = solve_batched(batch, alpha, 0.05, 0.05).flatten(1).log().requires_grad_()
    plan = logits.softmax(1).view(4, 5, 25)
    pairs = (plan.sum(2), a), (plan.sum(1), b), (plan, batch.independent_coupling())
    divergences = sum((found * (found / prior).log()).sum() for found, prior in pairs)
    (batch.fused_cost(plan, alpha).sum() + 0.05 * divergences).backward()
    assert logits.grad.abs().max() < 1e-5


def test_the_cost_is_the_quadruple_sum():
    batch = problems(0, [(3, 4)])
    coupling = solve_batched(batch, 0.3, 0.1, 0.1)
    (cost, source, target, _, _), plan = arrays(batch), coupling[0].numpy()
    gaps = (source[:, None, :, None] - target[None, :, None, :]) ** 2
    wanted = 0.3 * (cost * plan).sum() + 0.7 * np.einsum("ijkl,ij,kl", gaps, plan, plan)
    assert batch.fused_cost(coupling, 0.3).item() == pytest.approx(wanted)


def test_recovers_a_known_permutation():
    points = torch.randn(6, 3, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
    order, uniform = torch.tensor([3, 0, 5, 1, 2, 4]), torch.full((1, 6), 1 / 6, dtype=torch.float64)
    x, y = points[None], points[order][None]
    batch = Problems(torch.cdist(x, y).square(), torch.cdist(x, x), torch.cdist(y, y), uniform, uniform)
    assert solve_batched(batch, 0.3, 1.0, 0.02)[0].argmax(0).tolist() == order.tolist()


def test_padding_and_neighbours_change_nothing():
    alone = solve_batched(problems(4, [(2, 3)]), 0.5, 0.05, 0.05)[0]
    together = solve_batched(problems(4, [(2, 3), (6, 9)]), 0.5, 0.05, 0.05)[0]
    torch.testing.assert_close(together[:2, :3], alone)
    assert together.sum().item() == pytest.approx(together[:2, :3].sum().item()) == pytest.approx(1)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize(("penalty", "entropy"), [(0.001, 0.001), (1000, 0.001), (0.001, 1000)])
def test_the_ends_of_every_range_give_a_coupling(alpha, penalty, entropy):
    found = solve_batched(problems(0, [(3, 4), (1, 1)]), alpha, penalty, entropy)
    assert found.sum((1, 2)).tolist() == pytest.approx([1, 1])


def test_views_of_one_example_beside_a_heavy_name_converge(monkeypatch):
    """Such problems can circle among several couplings, so that the result depends on the last step."""
    torch.manual_seed(0)
    x = normalize(torch.randn(24, 6, 8, dtype=torch.float64) + 1, dim=-1)
    y = normalize(torch.randn(24, 1, 8) + 0.2 * torch.randn(24, 6, 8), dim=-1).double()
    a, b = torch.tensor([0.75] + [0.05] * 5).double().expand(24, -1), torch.ones_like(y[..., 0]) / 6
    batch = Problems(torch.zeros(24, 6, 6).double(), *(2 * torch.cdist(z, z) for z in (x, y)), a, b)
    found = solve_batched(batch, 0.3, 0.5, 0.05)
    monkeypatch.setattr("vocal.bank.transport._MAX_STEPS", 501)
    assert torch.equal(solve_batched(batch, 0.3, 0.5, 0.05), found)
