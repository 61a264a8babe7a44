"""The search by template, which banks of version 2 still use, on planted tokens."""

import pytest
import torch
from torch.nn.functional import normalize
from torchvision.ops import box_iou

from vocal.bank.bank import Template
from vocal.detectors.fewshot.inference.templates import find_windows
from vocal.detectors.fewshot.pooling import grid_of, integral_of, pooled
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.fewshot.views import to_photo, windows_of
from vocal.encoders.appearance import GRID

SETTINGS, WHOLE = Settings(), (0, 0, 640, 320)
LOOK, SIDE = torch.linspace(-1, 1, 32), 5 / GRID
SHOWN, OTHERS = [(6, 8), (20, 10), (14, 24)], [(25, 5), (8, 15), (17, 16), (26, 26)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plantation(centres):
    """Tokens (G * G, W) with a blob at each cell of `centres`, and the blobs' boxes in [0, 1]."""
    cells = torch.cartesian_prod(*[torch.arange(GRID) + 0.5] * 2).flip(1)
    centres = torch.tensor(centres, dtype=torch.float32).view(-1, 2)
    blobs = (-torch.cdist(cells, centres).square() / 3).exp().sum(1, keepdim=True)
    tokens = blobs * LOOK + 0.03 * torch.randn(GRID**2, len(LOOK))
    return tokens, torch.cat([centres / GRID - SIDE / 2, centres / GRID + SIDE / 2], 1)


def maps_of(*views, look=1):
    """The last layer, which gives the look, then the middle one, whose mean is far from 0."""
    tokens = torch.stack(views)
    return torch.cat([look * tokens, tokens - 2 * LOOK], 2)


def template_of(examples=3, width=SIDE, height=SIDE):
    """Nothing fits one any more. As then, it is how the examples differ from the same boxes moved aside."""
    tokens, boxes = plantation(SHOWN)
    tokens = maps_of(tokens)[0, :, len(LOOK) :]
    axes = torch.linalg.eigh(tokens.T.cov()).eigenvectors[:, -4:]
    basis = torch.cat([tokens.mean(0, keepdim=True) @ axes, axes])
    integral = integral_of(grid_of(tokens @ axes - basis[0]))
    shifts = 0.5 * SIDE * torch.cartesian_prod(*[torch.tensor([0, -1, 1])] * 2).repeat(1, 2)
    own, *aside = (
        normalize(
            pooled(integral, boxes[:examples] + shift, 5, SETTINGS.templates.context).movedim(3, 1).flatten(1)
        ).mean(0)
        for shift in shifts
    )
    contrast = own - torch.stack(aside).mean(0)
    return Template(
        (contrast / (contrast @ own)).view(-1, 5, 5), width, height, "", basis, LOOK / LOOK.norm()
    )


@pytest.mark.parametrize("examples", [1, 3])
def test_a_template_finds_each_planted_object_in_another_photo_once(examples):
    tokens, boxes = plantation(OTHERS)
    found = find_windows([WHOLE], maps_of(tokens), template_of(examples), SETTINGS)
    assert (box_iou(to_photo(boxes, WHOLE), found[:4, :4]).amax(1) > 0.6).all()
    assert found[3, 4] > 2 * found[4, 4]


def test_a_template_passes_over_blobs_of_another_look():
    tokens, template = plantation(SHOWN)[0], template_of()
    alike, unlike = (
        find_windows([WHOLE], maps_of(tokens, look=sign), template, SETTINGS) for sign in (1, -1)
    )
    assert unlike[0, 4] < 0.05 < 0.5 < alike[0, 4]


def test_small_objects_are_found_in_the_tiles_unless_a_tile_cuts_them():
    windows = windows_of((1600, 1200), 4, SETTINGS.views)
    views = [plantation([])[0] for _ in windows]
    views[0] = plantation(OTHERS)[0]
    views[7], boxes = plantation([(10, 20), (2.5, 8)])  # the second touches an inner edge
    template = template_of(3, *(SIDE * windows[1][i] / windows[0][i] for i in (2, 3)))
    found = find_windows(windows, maps_of(*views), template, SETTINGS)
    whole, cut = box_iou(to_photo(boxes, windows[7]), found[:, :4])
    assert whole[0] > 0.6 and found[0, 4] > 0.5 > found[1, 4]
    assert cut.max() < 0.9


def test_large_objects_are_found_in_the_whole_photo_though_it_has_tiles():
    windows, (tokens, boxes) = windows_of((1600, 1200), 2, SETTINGS.views), plantation(OTHERS)
    maps = maps_of(tokens, *(plantation([])[0] for _ in windows[1:]))
    found = find_windows(windows, maps, template_of(), SETTINGS)
    assert (box_iou(to_photo(boxes, windows[0]), found[:4, :4]).amax(1) > 0.6).all()


def test_a_photo_without_tokens_gives_no_window():
    assert find_windows([WHOLE], torch.empty(1, 0, 0), template_of(), SETTINGS).shape == (0, 5)
