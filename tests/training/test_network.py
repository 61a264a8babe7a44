"""The network's inputs and its start, against closed forms and on plain shapes."""

import itertools

import pytest
import torch
from PIL import Image, ImageDraw
from torchvision.ops import box_iou

from vocal.detectors.trained.backbones import BACKBONES
from vocal.detectors.trained.network import Network, _affinities
from vocal.support.runtime import Runtime
from vocal.training.crops import Crops
from vocal.training.labels import Boxes, Labelled, Role
from vocal.training.prototypes import prototypes_for, start_prototypes, whitening_for


@pytest.mark.parametrize("distance", [1, 4])
def test_affinities_are_each_layers_products_with_the_eight_cells_around(distance):
    tokens = torch.randn(1, 6, 5, 7, generator=torch.Generator().manual_seed(0))
    found = torch.stack(_affinities(tokens, distance))[:, 0]
    for y, x in itertools.product(range(5), range(7)):
        expected = torch.zeros(8, 3)
        around = [step for step in itertools.product((-distance, 0, distance), repeat=2) if any(step)]
        for row, (down, across) in zip(expected, around, strict=True):
            if 0 <= y + down < 5 and 0 <= x + across < 7:
                row += (tokens[0, :, y, x] * tokens[0, :, y + down, x + across]).view(3, 2).mean(1)
        torch.testing.assert_close(found[..., y, x].sort(0).values, 3 * expected.sort(0).values - 1)


def test_a_prototype_discounts_what_varies_everywhere_and_gives_its_examples_a_likeness_of_one():
    means = torch.tensor([[1.0, 1.0], [0.0, 0.0]])
    prototypes = prototypes_for(means, means @ whitening_for(torch.tensor([45.0, 0.0]).diag())) / 2**0.5
    torch.testing.assert_close(prototypes, torch.tensor([[0.2, 0.8], [0.0, 0.0]]))


def shapes(path, disc, bar):
    picture = Image.effect_noise((280, 280), 8).convert("RGB")
    ImageDraw.Draw(picture).ellipse(disc, "red")
    ImageDraw.Draw(picture).rectangle(bar, "blue")
    picture.save(path)
    return Labelled(
        path, picture.size, Boxes.of([(disc, 0, Role.OBJECT, 1.0), (bar, 1, Role.OBJECT, 1.0)]), 1
    )


@pytest.mark.parametrize("architecture", BACKBONES)
@torch.no_grad()
def test_the_pretrained_head_finds_new_classes_before_any_step(architecture, tmp_path):
    shown = shapes(tmp_path / "a.png", (40, 50, 100, 110), (150, 180, 250, 220))
    other = shapes(tmp_path / "b.png", (170, 30, 230, 90), (30, 150, 130, 190))
    network = Network(architecture, 2, pretrained=True)
    crops = Crops([shown], 2, 280, network.backbone.crop, False)
    start_prototypes(network, crops, Runtime("float32", torch.device("cpu")))
    side = network.backbone.crop
    pixels = torch.tensor(list(other.picture().crop((0, 0, side, side)).tobytes())).view(1, side, side, 3)
    cells = network(pixels.permute(0, 3, 1, 2).float())
    assert box_iou(cells.boxes[0, cells.logits[0].argmax(0)], other.boxes.corners).diag().min() > 0.7
