"""Composed scenes of plain shapes, from a few to hundreds. No real set has so many objects in a photo."""

import math
import random

import torch
from PIL import Image, ImageDraw, ImageFilter

_SHAPES = {"triangle": 3, "square": 4, "hexagon": 6, "dot": 24}  # by their corners
_SIZE = 800, 640


def composed_scenes(seed: int, count: int) -> tuple[list[str], list[tuple[Image.Image, torch.Tensor]]]:
    """Two class names, and scenes in one style with their objects (N, 5): corners, then the class.

    The first four are sparse, as the photo that a user boxes often is.
    """
    rng = random.Random(seed)
    names, side = rng.sample(list(_SHAPES), 2), (26, 36, 52)[seed % 3]
    ground, *colours = (tuple(rng.randrange(256) for _ in range(3)) for _ in range(3))
    scenes = []
    for place in range(count):
        image, objects = Image.new("RGB", _SIZE, ground), []
        step = round(side * rng.uniform(1.15, 1.7))
        cells = [(x, y) for x in range(0, _SIZE[0] - step, step) for y in range(0, _SIZE[1] - step, step)]
        for cell in rng.sample(
            cells, round(len(cells) ** rng.uniform(*((0.45, 0.75) if place < 4 else (0.85, 1))))
        ):
            kind, radius = int(rng.random() < 0.25), side / 2 * rng.uniform(0.9, 1.1)
            x, y = (start + rng.uniform(radius, step - radius) for start in cell)
            corners, turn = _SHAPES[names[kind]], rng.random()
            angles = [2 * math.pi * (i + turn) / corners for i in range(corners)]
            points = [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]
            ImageDraw.Draw(image).polygon(points, colours[kind])
            xs, ys = zip(*points, strict=True)
            objects.append([min(xs), min(ys), max(xs), max(ys), kind])
        scenes.append((image.filter(ImageFilter.GaussianBlur(0.7)), torch.tensor(objects)))
    return names, scenes
