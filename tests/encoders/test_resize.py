"""Resizing by matrix products, against torch's antialiased operator."""

import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate

from vocal.encoders.resize import resized


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("old", "new"), [((97, 131), (32, 32)), ((20, 30), (64, 48)), ((90, 12), (40, 40)), ((1, 1), (8, 8))]
)
def test_it_shrinks_and_enlarges_as_torch_does(mode, old, new):
    pixels = torch.randint(256, (*old, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    expected = pixels.permute(2, 0, 1)[None].float()
    for size in ((old[0], new[1]), new):  # as Pillow: the width first, in whole levels
        expected = interpolate(expected, size, mode=mode, antialias=True).round().clamp(0, 255)
    errors = (resized(pixels, *new, Image.Resampling[mode.upper()]) - expected[0]).abs()
    assert errors.max() <= 1  # a half may round either way
    assert errors.mean() < 0.05
