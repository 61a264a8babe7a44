"""What a photo's boxes tell of each other, on made-up logits."""

import pytest
import torch

from vocal.detectors.fewshot.inference.context import (
    gap_penalties,
    shape_refund,
    towards_alike,
    usual_penalty,
)
from vocal.detectors.fewshot.settings import Settings

SETTINGS = Settings()
BOXES = 20 * torch.arange(4.0)[:, None] + torch.tensor([0, 0, 10, 10])


@pytest.mark.parametrize(
    ("best", "own", "left"),
    [(2.0, 2.0, 0), (0.0, 2.0, 1.7), (10.0, 10.0, 6.5)],
    ids=["from afar", "as the examples", "of no likely size"],
)
def test_a_small_box_keeps_its_penalty_only_if_the_best_has_the_usual_size(best, own, left):
    logits, penalties = torch.tensor([4.0, -3]), torch.tensor([best, own])
    refund = shape_refund(penalties, usual_penalty(logits, penalties, SETTINGS.context), SETTINGS.context)
    assert (own - refund[1]).clamp(min=0) == pytest.approx(left, abs=0.01)


def test_a_crop_follows_its_like_elsewhere_and_not_its_own_part():
    features, logits = torch.eye(3)[[0, 0, 1, 2]], torch.tensor([1.0, -3, -3, 1])
    changes = towards_alike(BOXES, features, logits, SETTINGS.context)
    torch.testing.assert_close(changes, torch.tensor([-2.0, 2, 0, 0]), atol=0.03, rtol=0)
    nested = torch.cat([BOXES[:1], BOXES[:1] / 2, BOXES[2:]])
    assert towards_alike(nested, features, logits, SETTINGS.context).abs().max() < 0.03
    assert towards_alike(BOXES[:1], features[:1], logits[:1], SETTINGS.context).tolist() == [0]


def test_a_sure_box_lowers_the_others_unless_their_class_relies_on_windows():
    def second(best, proposed):
        return float(
            (-gap_penalties(torch.tensor([best, 0.0]), torch.tensor([0.9, proposed]), SETTINGS)[1]).sigmoid()
        )

    assert second(30, 0.9) == second(5, 0.9) < second(1, 0.9) == second(5, 0.2) == 0.5
