"""Drawings can be read."""

import itertools
from collections import namedtuple

import numpy as np
import pytest
from PIL import Image, ImageDraw

import vocal
from vocal.formats import drawing
from vocal.formats.detections import MaskedDetection
from vocal.formats.masks import encoded

NAMES = [f"{side} {piece}" for side in ("black", "white") for piece in "KQRBNP"]


@pytest.fixture
def labels(monkeypatch):
    """The (rectangle, text) of all that is written."""
    written, texts, write, letter = [], [], ImageDraw.ImageDraw.bitmap, drawing.lettering

    def recorded(pen, place, mask, ink):
        written.append((np.add(mask.getbbox(), place * 2), texts[-1]))
        write(pen, place, mask, ink)

    monkeypatch.setattr(drawing, "lettering", lambda text, size: texts.append(text) or letter(text, size))
    monkeypatch.setattr(ImageDraw.ImageDraw, "bitmap", recorded)
    return written


def colours(shown, names=()):
    boxes = [(60 * i + 5, 300, 60 * i + 50, 400) for i in range(len(shown))]
    found = [vocal.Detection(name, 0.5, box) for name, box in zip(shown, boxes, strict=True)]
    drawn = vocal.draw(Image.new("RGB", (800, 600)), vocal.Detections(found, names))
    return np.array([drawn.getpixel((box[0], 350)) for box in boxes])


@pytest.mark.parametrize("names", [(), NAMES, [*map(str, range(500)), *NAMES]], ids=["list", "few", "many"])
def test_twelve_classes_get_colours_far_apart(names):
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(colours(NAMES, names), 2)) > 50


def test_a_class_keeps_its_colour_whatever_else_is_in_the_photo():
    np.testing.assert_array_equal(colours(NAMES[7:9], NAMES), colours(NAMES, NAMES)[7:9])


def test_labels_in_a_crowd_stay_apart_and_inside_and_name_every_class(labels):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, [600, 440], (300, 2))
    found = [vocal.Detection(NAMES[i % 12], rng.random(), (*c, *c + 40)) for i, c in enumerate(corners)]
    vocal.draw(Image.new("RGB", (640, 480)), found)
    assert {text[:7] for _, text in labels} == set(NAMES)
    ink = np.zeros((480, 640))
    for (x1, y1, x2, y2), _ in labels:
        assert 0 <= x1 < x2 <= 640 and 0 <= y1 < y2 <= 480
        ink[round(y1) : round(y2), round(x1) : round(x2)] += 1
    assert ink.max() == 1
    assert ink.mean() < 0.15


def test_labels_and_lines_grow_with_the_photo(labels):
    lines = []
    for side in (800, 4000):
        box = side // 4, side // 4, side // 2, side // 2
        drawn = vocal.draw(Image.new("RGB", (side, side)), [vocal.Detection("mug", 0.5, box)])
        lines.append(np.asarray(drawn)[side * 2 // 5].any(1).sum())
    small, large = (box[2] - box[0] for box, _ in labels)
    assert (large / small, lines[1] / lines[0]) == pytest.approx((5, 5), rel=0.15)


def test_a_long_name_keeps_its_start_and_score_and_any_record_is_drawn(labels):
    own = namedtuple("Own", "name score box")("mug " + "and more " * 30, 0.5, (0, 0, 1, 1))
    assert vocal.draw(Image.new("RGB", (1, 1)), [own]).size == (1, 1)
    ((_, text),) = labels
    assert (text[:7], text[-4:], len(text)) == ("mug and", "0.50", 60)


def test_a_mask_tints_its_own_pixels():
    mask = np.zeros((200, 300), bool)
    mask[120:140, 100:180] = True
    plain = vocal.Detection("mug", 0.5, (50, 100, 250, 180))
    masked = MaskedDetection("mug", 0.5, plain.box, (300, 200), encoded(mask))
    first, second = (np.asarray(vocal.draw(Image.new("RGB", (300, 200)), [one])) for one in (plain, masked))
    np.testing.assert_array_equal((first != second).any(2), mask)
