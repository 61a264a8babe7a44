"""The loss, the loop, the plan, the windows and the average, on planted values."""

import time
from pathlib import Path

import pytest
import torch
from torch import nn

import vocal
from vocal.detectors.predictor import Found
from vocal.detectors.trained.average import selected
from vocal.detectors.trained.backbones import DinoBackbone, _windows
from vocal.detectors.trained.file import TrainedDetector
from vocal.detectors.trained.head import Cells, cell_centres
from vocal.formats.answered import Answered
from vocal.formats.detections import Detection
from vocal.support.pretrained import load_pretrained
from vocal.training import report
from vocal.training.calibration import raised
from vocal.training.crops import padded
from vocal.training.jobs import _for_bank
from vocal.training.labels import Boxes, Labelled, Role
from vocal.training.loop import optimise
from vocal.training.loss import detection_loss
from vocal.training.plan import plan_for
from vocal.training.self_training import agreed
from vocal.training.sources import Labels, Source
from vocal.training.validation import Accuracy, Validation

BOX, OTHER = (8.0, 8.0, 40.0, 40.0), (48.0, 48.0, 80.0, 80.0)


def gradients(rows, background, rivals=True):
    """Of the logits (12, 12, 2), which all start at 0."""
    logits, centres = torch.zeros(1, 144, 2, requires_grad=True), cell_centres(torch.empty(12, 12), 8)
    cells = Cells(logits, torch.cat([centres - 16, centres + 16], 1)[None], centres, 8)
    rivalry = torch.tensor([[True, rivals], [rivals, True]])
    detection_loss(cells, padded([Boxes.of(rows)]), torch.tensor([background]), rivalry).backward()
    return logits.grad.view(12, 12, 2)


def test_a_place_is_background_only_as_far_as_it_is_known_to_be():
    rows = [(BOX, 0, Role.OBJECT, 1.0), (OTHER, 0, Role.IGNORED, 1.0)]
    complete, partly = gradients(rows, [1.0, 1.0]), gradients(rows, [0.1, 1.0])
    assert complete[2, 2, 0] < 0 < complete[2, 2, 1]
    assert partly[2, 2].tolist() == complete[2, 2].tolist()
    assert (partly[0, 11] / complete[0, 11]).tolist() == pytest.approx([0.1, 1])
    assert not complete[6:10, 6:10].any()
    assert gradients([(OTHER, 1, Role.REFUSED, 1.0)], [0.0, 0.0])[7, 7].sign().tolist() == [0, 1]
    assert (
        gradients(rows, [0.0, 0.0], rivals=False)[2, 2, 1] == 0
    )  # a person may wear a vest that nobody boxed


def test_the_loop_finds_a_minimum_keeps_a_deadline_and_stops_at_a_loss_that_is_not_finite():
    weight = nn.Parameter(torch.zeros(2))
    assert optimise([([weight], 0.1)], lambda _: [(weight - 1).square().sum()], 300) == 300
    assert weight.tolist() == pytest.approx([1, 1], abs=0.03)
    assert optimise([([weight], 0.1)], lambda _: [weight.sum()], 10**9, None, time.monotonic()) == 1
    with pytest.raises(vocal.VocalError, match="step 3: its loss is not finite"):
        optimise([([weight], 0.1)], lambda step: [weight.sum() / (2 - step)], 9)


@pytest.mark.parametrize("size", range(1, 100))
def test_windows_give_every_cell_back_and_are_of_about_the_size_in_training(size):
    windows = _windows(size, 20)
    torch.testing.assert_close(windows.shares @ windows.cells.float(), torch.arange(size).float())
    owners = torch.arange(windows.count).repeat_interleave(windows.length).float()
    assert (windows.shares @ owners).diff().abs().lt(0.5).all()  # no seam
    assert min(size, 16) <= windows.length <= 29


@torch.no_grad()
def test_the_backbone_is_dinov2():
    pixels = torch.randn(1, 3, 280, 280, generator=torch.Generator().manual_seed(0))
    expected = load_pretrained("AutoModel", "facebook/dinov2-small")(pixels).last_hidden_state[:, 1:]
    found = DinoBackbone(pretrained=True)(pixels).coarse[:, -384:].flatten(2).mT
    torch.testing.assert_close(1.8 * found, expected, atol=1e-3, rtol=1e-3)


def found(*rows):
    return Found(
        torch.tensor([row[0] for row in rows]).view(-1, 4),
        torch.tensor([row[1] for row in rows]),
        torch.tensor([row[2] for row in rows], dtype=torch.long),
    )


def trained(**values):
    return TrainedDetector("", ["a", "b"], {}, 0, (1, 1), 0.3, **{"score_shares": [0.5, 0.5]} | values)


def test_the_average_has_the_mean_score_and_the_weighted_mean_box():
    banks, own = found((BOX, 0.9, 0), (OTHER, 0.4, 1)), found(((12.0, 8.0, 44.0, 40.0), 0.3, 0))
    result = selected(banks, own, trained(score_shares=[0.5, 1.0]), 0.1)
    assert (result.classes.tolist(), result.scores.tolist()) == ([0, 1], pytest.approx([0.6, 0.4]))
    torch.testing.assert_close(result.boxes, torch.tensor([(9.0, 8, 41, 40), OTHER]))
    assert not len(selected(found(), found(), trained(), 0).scores)


@pytest.mark.parametrize(("overlaps", "scores"), [([], [0.45]), ([(0, 1, True)], [0.25, 0.25])])
def test_an_object_that_the_members_name_differently_is_kept_unless_those_are_two(overlaps, scores):
    banks, own = found((BOX, 0.5, 0)), found(((9.0, 9.0, 41.0, 41.0), 0.5, 1))
    assert selected(banks, own, trained(overlaps=overlaps), 0.1).scores.tolist() == pytest.approx(scores)


def test_the_members_agree_on_one_class_in_one_place_if_both_are_fairly_sure():
    moved, far = (12.0, 8.0, 44.0, 40.0), (100.0, 100.0, 130.0, 130.0)
    banks = [Detection("a", 0.6, BOX), Detection("a", 0.99, OTHER), Detection("a", 0.4, far)]
    own = [Detection("a", 0.6, moved), Detection("b", 0.9, OTHER), Detection("a", 0.4, far)]
    assert agreed(banks, own, ["a", "b"]) == [Detection("a", pytest.approx(0.6), (10, 8, 42, 40))]
    assert agreed(banks, [], ["a", "b"]) == []


def test_held_out_photos_choose_the_member_that_sees_and_a_threshold_between_right_and_wrong():
    validation = Validation([Labelled(Path(), (96, 96), Boxes.of([(BOX, 0, Role.OBJECT, 1.0)]), 1)] * 90)
    blind, seeing = [found((OTHER, 0.9, 0))] * 90, [found((BOX, 0.25, 0), (OTHER, 0.15, 0))] * 90
    assert validation.with_best_shares(trained(), blind, seeing).score_shares == [0, 0.5]
    assert validation.with_best_shares(trained(), seeing, seeing) == trained()
    threshold = validation.best_threshold(seeing, 0.3)
    assert validation.accuracy(seeing, threshold) == Accuracy(*[pytest.approx(100)] * 3)
    assert validation.seems_partly_boxed(blind) and not validation.seems_partly_boxed(seeing)


def test_a_threshold_rises_until_it_finds_as_many_as_the_bank_and_less_on_few_objects():
    assert raised(0.3, [0.5] * 9 + [0.9] * 270, 270) == 0.48
    assert raised(0.3, [0.5] * 9 + [0.9] * 10, 10) == 0.35
    assert raised(0.3, [0.9] * 10, 10) == raised(0.3, [], 10) == raised(0.3, [0.9], 0) == 0.3


def test_a_result_under_the_banks_is_said():
    assert report.comparison("nano", Accuracy(50, 31, 0), Accuracy(60, 30, 0))[-1].endswith(
        "the bank in AP50."
    )
    assert len(report.comparison("nano", Accuracy(60, 31, 0), Accuracy(60, 30, 0))) == 2


def photos(count, boxes, name="a"):
    return [Source(Path(f"{name}{i}.jpg"), answers=Answered([(name, BOX)] * boxes)) for i in range(count)]


def test_photos_are_held_out_only_where_they_can_tell_and_never_all_of_a_class():
    few = plan_for("large", Labels([], photos(25, 1)), [], True, None)
    assert (few.held_out, few.steps) == ([], 120)
    many = plan_for("large", Labels([], photos(24, 9) + photos(1, 9, "rare")), [], True, None)
    assert (len(many.training), len(many.held_out), many.learns_held_out) == (20, 5, True)
    assert many.training[-1].path.name == "rare0.jpg" and many.steps > few.steps
    own = plan_for("nano", Labels([], photos(25, 9), val := photos(5, 9, "b")), val, True, None)
    assert (len(own.training), len(own.held_out), own.unlabelled, own.learns_held_out) == (25, 5, [], False)


def test_the_bank_takes_no_more_of_5000_photos_than_of_500_and_every_class():
    small, large = (_for_bank(photos(count, 3) + photos(1, 1, "rare")) for count in (500, 5000))
    assert len(small) == len(large) and large[-1].path.name == "rare0.jpg"
