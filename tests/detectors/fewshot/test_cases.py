"""Ordinary cases that the shipped default must get right, on its real networks."""

import random
from itertools import product

import pytest
import torch
from PIL import Image, ImageDraw

import vocal
from benchmarks import cases
from benchmarks.rescorer.composed import composed_scenes
from benchmarks.rescorer.fields import Labelled
from tests import scenes
from vocal.formats.answered import corners


@pytest.fixture(scope="module")
def module_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def own_cache(module_cache, monkeypatch):
    """These tests share photos, and so their features."""
    monkeypatch.setenv("VOCAL_CACHE", str(module_cache))


def test_a_broad_word_finds_people_in_plain_view(shared):
    found, total = cases.people(shared / "data", every=35)
    assert found >= 0.7 * total


def test_a_name_does_not_box_the_whole_frame(shared):
    whole, total = cases.whole_frames(shared / "data", [60, 84, 204, 330])
    assert whole == 0 < total


def test_few_boxes_lie_within_another(shared):
    pairs, total = cases.nested(shared / "data", 3)
    assert pairs < 0.1 * total


def test_five_boxes_among_thirty_count_hundreds():
    counts = cases.disc_counts()
    assert list(counts.values()) == pytest.approx(list(counts), rel=0.1)


def ball_photo(x, y):
    photo, box = Image.new("RGB", (320, 240), (90, 110, 120)), (x, y, x + 60, y + 60)
    ImageDraw.Draw(photo).ellipse(box, (230, 40, 30))
    return photo, box


def test_an_object_is_found_at_a_third_of_the_examples_size_and_at_twice():
    photo, box = ball_photo(150, 80)
    detector = vocal.Detector(examples={"ball": ball_photo(40, 60)})
    counts = cases.at_other_sizes(detector, [Labelled(photo, corners([box]), torch.zeros(1))])
    assert set(counts.values()) == {(1, 1)}


def test_a_listed_photo_is_no_negative_if_it_shows_the_object(tmp_path):
    for name, photo in enumerate(
        [ball_photo(40, 60)[0], ball_photo(150, 80)[0], Image.new("RGB", (320, 240), "grey")]
    ):
        photo.save(tmp_path / f"{name}.png")
    content = {
        "images": [{"id": i, "file_name": f"{i}.png", "width": 320, "height": 240} for i in range(3)],
        "categories": [{"id": 1, "name": "ball"}],
        "annotations": [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [40, 60, 60, 60]}],
    }
    scenes.write_json(tmp_path / "result.json", content)
    detector = vocal.Detector(examples=tmp_path)
    (doubt,) = detector.doubts
    assert doubt.endswith("not as negatives: 1.png")
    expected = vocal.Detector(
        "ball", examples={"ball": (tmp_path / "0.png", (40, 60, 100, 120))}, negatives=tmp_path / "2.png"
    )
    assert detector.detect(tmp_path / "1.png")[0].score == pytest.approx(
        expected.detect(tmp_path / "1.png")[0].score, abs=0.01
    )


def test_examples_beat_names_more_do_no_harm_and_the_default_threshold_is_near_the_best():
    names, ((photo, rows), (other, objects)) = composed_scenes(5, 2)

    def f1(count, thresholds):
        examples = {
            name: [(photo, box) for box in rows[rows[:, 4] == i, :4][:count]] for i, name in enumerate(names)
        }
        detector, figures = vocal.Detector(names, examples=examples), []
        for found in (detector.detect(other, threshold) for threshold in thresholds):
            own = [
                ([one for one in found if one.name == name], objects[objects[:, 4] == i, :4])
                for i, name in enumerate(names)
            ]
            figures.append(200 * sum(cases.hits(*pair) for pair in own) / (len(found) + len(objects)))
        return figures

    (named,), (few, *others), (every,) = f1(0, [None]), f1(2, [None, 0.1, 0.4, 0.6, 0.8]), f1(99, [None])
    assert max(named, max(others) - 5, 80) <= few <= every + 2


def test_a_colour_counts_without_its_rivals_being_named():
    photo, boxes = Image.new("RGB", (480, 360), "white"), {}
    for place, colour in enumerate(("red", "blue", "orange", "green")):
        x, y = 40 + 240 * (place % 2), 30 + 170 * (place // 2)
        boxes[colour] = x, y, x + 130, y + 130
        ImageDraw.Draw(photo).ellipse(boxes[colour], colour)
    for colour in ("red", "green"):
        found = vocal.Detector(f"{colour} circle").detect(photo)
        assert len(found) == cases.hits(found, corners([boxes[colour]])) == 1


def test_people_without_a_hard_hat_are_those_who_have_none(shared):
    detector = vocal.Detector("person, person with a hard hat, person without a hard hat")
    photos = (shared / f"data/site-safety/val/val_00{number}.jpg" for number in (1, 3))
    assert [list(found.counts().values()) for found in detector.detect_many(photos)] == [[3, 3, 0], [4, 0, 4]]


def shapes(colours, sides, seed):
    """A photo with a polygon of each colour and number of sides, and their boxes by name."""
    photo, boxes, kinds = Image.new("RGB", (480, 480), "gainsboro"), {}, list(product(colours, sides))
    for cell, (colour, count) in zip(random.Random(seed).sample(range(16), len(kinds)), kinds, strict=True):
        layer, x, y = Image.new("L", photo.size), *(120 * place + 60 for place in divmod(cell, 4))
        ImageDraw.Draw(layer).regular_polygon((x, y, 42), count, fill=255)
        photo.paste(colour, mask=layer)
        boxes[f"{colour} {count}"] = layer.getbbox()
    return photo, boxes


def test_every_one_of_sixteen_boxed_classes_is_found():
    (shown, boxes), (photo, objects) = (
        shapes(("red", "green", "blue", "gold"), (3, 4, 5, 30), seed) for seed in (0, 1)
    )
    found = vocal.Detector(examples={name: (shown, box) for name, box in boxes.items()}).detect(photo)
    for name, box in objects.items():
        assert cases.hits([one for one in found if one.name == name], corners([box])) == 1


def test_a_box_on_nothing_and_one_on_another_class_are_listed_and_keep_their_labels(capsys):
    drawn = [shapes(("red", "blue"), (3, 30), seed) for seed in range(3)]
    examples = {name: [(photo, boxes[name]) for photo, boxes in drawn] for name in drawn[0][1]}
    photo, boxes = drawn[0]
    stray, empty = examples["blue 30"].pop(0), (photo, (140, 140, 220, 220))
    assert not cases.hits([vocal.Detection("", 1, empty[1])], corners(list(boxes.values())))
    examples["red 30"].append(stray)
    examples["red 3"].append(empty)
    detector = vocal.Detector(examples=examples)
    assert detector.doubts == [
        f"red 3: the example picture {list(empty[1])} looks like none of the others, and counts for less",
        f"red 30: the example picture {list(stray[1])} looks like blue 30, and counts for less",
    ]
    assert list(map(len, detector.examples.values())) == [4, 4, 3, 2]
    assert "blue 30: too few examples to check" in capsys.readouterr().err
