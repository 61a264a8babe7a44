"""The rules around the rescorer, with one that changes nothing."""

import pytest
import torch

from vocal.detectors.fewshot.inference.candidates import Candidates
from vocal.detectors.fewshot.inference.rescoring import merged, rescored, snapped
from vocal.detectors.fewshot.settings import Settings

IDLE = {
    "mean": torch.zeros(1),
    "spread": torch.ones(1),
    "weight0": torch.zeros(5, 1),
    "bias0": torch.zeros(5),
}
PROPOSAL, WINDOW = torch.tensor([[10.0, 10, 110, 110], [20, 10, 120, 110]])


def best(proposed, named=0.0):
    """A poor proposal lies under a sure window."""
    zeros = torch.zeros(2)
    found = Candidates(
        boxes=torch.stack([PROPOSAL, WINDOW]),
        classes=zeros.long(),
        inputs=zeros[:, None],
        priors=torch.tensor([-6.0, 3]),
        is_window=torch.tensor([0.0, 1]),
        outranked=zeros,
        named=zeros + named,
        unusual=zeros,
        proposed=zeros + proposed,
        margins=torch.zeros(2, 4),
    )
    size, settings = torch.tensor([200.0, 200]), Settings()
    voted = merged(rescored(found, IDLE, size, settings), 1, settings.dense)
    (row,) = torch.column_stack(snapped(voted, found, 1, size, settings.dense)[:2])
    return row


def test_a_box_returns_to_the_proposal_only_where_proposals_frame_the_examples():
    torch.testing.assert_close(best(0.6)[:4], WINDOW)
    torch.testing.assert_close(best(0.9)[:4], WINDOW.lerp(PROPOSAL, 0.8))


def test_the_names_logit_counts():
    assert best(0.9, named=2)[4] - best(0.9)[4] == pytest.approx(1.2, abs=1e-4)
