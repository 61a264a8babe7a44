"""Ordinary cases that the shipped default must get right, on its real networks."""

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
