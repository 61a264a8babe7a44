"""The crop heads, against plain ridge regression and on drawn shapes with the real MobileNetV3."""

import random

import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn.functional import normalize
from torchvision.ops import box_iou

from vocal.bank.heads import mapped
from vocal.detectors.fewshot.crop_features import PhotoCrops
from vocal.detectors.fewshot.fitting import crop_fit
from vocal.detectors.fewshot.fitting.dense_fit import BoxedExample
from vocal.detectors.fewshot.inference.refining import _rounded, refined
from vocal.detectors.fewshot.inference.rescoring import Scored
from vocal.detectors.fewshot.settings import CropSettings, Settings

CPU, SIZE = torch.device("cpu"), (240, 200)


def test_held_out_outputs_are_those_of_a_fit_without_the_example():
    torch.manual_seed(0)
    view, overlaps = normalize(torch.randn(24, 10)), 0.3 + 0.45 * torch.rand(4, 6, 2)
    weights, held_out = crop_fit._overlap_regression([view], overlaps, torch.zeros(0, 2))
    rows = (view - view.mean(0)) / view.var(0, correction=0).sum().sqrt()
    rows = torch.column_stack([rows, torch.full((24,), 0.3**0.5)])
    targets = (overlaps.flatten(0, 1) - 0.3) / 0.45

    def ridge(kept):
        return torch.linalg.solve(
            rows[kept].T @ rows[kept] + 0.6 * torch.eye(11), rows[kept].T @ targets[kept]
        )

    torch.testing.assert_close(
        view @ weights[:-1] + weights[-1], rows @ ridge(slice(None)), atol=1e-4, rtol=0
    )
    expected = [rows[6 * i] @ ridge(torch.arange(24) // 6 != i) for i in range(4)]
    torch.testing.assert_close(held_out, torch.stack(expected), atol=1e-4, rtol=0)


def shape(seed, kind, scale=1):
    """A photo of a disc, or of a triangle that points left or right, and its box."""
    rng = random.Random(seed)
    x, y, side = rng.randint(30, 120), rng.randint(30, 90), rng.randint(40, 70)
    box = torch.tensor([x, y, x + side, y + side]).float() * scale
    photo, (left, top, right, bottom) = (
        Image.new("RGB", (SIZE[0] * scale, SIZE[1] * scale), "grey"),
        box.tolist(),
    )
    if kind == "disc":
        ImageDraw.Draw(photo).ellipse(box.tolist(), "red")
    else:
        tip, base = (left, right) if kind == "left" else (right, left)
        ImageDraw.Draw(photo).polygon([(base, top), (base, bottom), (tip, (top + bottom) / 2)], "red")
    return photo, box


KINDS = "disc", "left", "right"


@pytest.fixture(scope="module")
def heads():
    def example(seed, kind):
        photo, box = shape(seed, kind)
        return BoxedExample(f"{kind}{seed}", box, 1.0, PhotoCrops(photo, CPU).of_example(box, True))

    classes = [[example(seed, kind) for seed in range(3)] for kind in KINDS]
    return mapped(crop_fit.crop_heads(classes, []), torch.Tensor.float)


def corrected(heads, rows, classes, photo, proposed=0.6, **settings):
    """Boxes with their logits (N, 5), again."""
    found, size = Scored(rows[:, :4], rows[:, 4], torch.tensor(classes)), torch.tensor(photo.size).float()
    given = torch.full((3,), proposed), PhotoCrops(photo, CPU), size, Settings(crops=CropSettings(**settings))
    return torch.column_stack(refined(found, heads, *given)[:2])


@pytest.mark.parametrize("scale", [1, 12], ids=["small photo", "reduced photo"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_loose_box_is_tightened_and_its_class_wins_even_over_its_mirror_image(heads, kind, scale):
    photo, box = shape(9, kind, scale)
    loose = box + (box[2] - box[0]) * torch.tensor([-0.2, 0.1, -0.05, 0.2])
    result = corrected(heads, torch.tensor([[*loose, 0.3]] * 3), [0, 1, 2], photo)
    assert KINDS[result[:, 4].argmax()] == kind
    before, after = box_iou(torch.stack([loose, result[0, :4]]), box[None])[:, 0]
    assert after > before + 0.1


def test_rounding_moves_no_side_by_more_than_a_step_and_joins_boxes_that_differ_by_less():
    corners = 500 * torch.rand(200, 2, 2, generator=torch.Generator().manual_seed(0)) + 4
    boxes = corners.cumsum(1).flatten(1)
    assert ((_rounded(boxes, 64) - boxes).abs() < corners[:, 1].repeat(1, 2) / 64).all()
    near = torch.tensor([[30.0, 40, 130, 120]]) + torch.linspace(0, 0.2, 50)[:, None]
    assert len(_rounded(near, 64).unique(dim=0)) <= 3


def test_a_box_without_a_crop_keeps_its_place_and_stays_behind(heads):
    boxes = torch.tensor([[10.0 + 40 * i, 10, 45 + 40 * i, 45, 0.6 - 0.1 * i] for i in range(4)])
    result = corrected(
        mapped(heads, lambda part: part[:1]), boxes, [0] * 4, Image.new("RGB", SIZE, "grey"), most=2
    )
    assert torch.equal(result[2:, :4], boxes[2:, :4])
    assert (result[:, 4] < boxes[:, 4]).all()
    assert result[:, 4].argsort(descending=True).tolist() == [0, 1, 2, 3]


def test_boxes_stay_where_the_proposals_fit_the_examples_closely(heads):
    photo, box = shape(9, "disc")
    found = torch.tensor([[*box + 3, 0.3]])
    assert torch.equal(corrected(heads, found, [0], photo, proposed=0.92)[:, :4], found[:, :4])
