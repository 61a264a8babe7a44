"""Copies and neighbouring frames are grouped, and other photos are not."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from vocal.formats.datasets.near_identical import dealt, first_of, groups_of


def view(seed, shift=0):
    """A camera's, `shift` pixels into its pan over the scene of that seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (12, 48, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize((960, 240), Image.BICUBIC).crop((shift, 0, shift + 320, 240))


def saved(folder, photos):
    for name, photo in photos.items():
        photo.save(folder / name)
    return [folder / name for name in photos]


def named(groups):
    return [[path.name for path in group] for group in groups]


def test_a_copy_is_known_in_another_size_format_and_brightness(tmp_path):
    photos = {"a.jpg": view(0), "b.jpg": view(1), "c.png": view(0).resize((160, 120)), "d.jpg": view(2)}
    photos |= {"e.webp": ImageEnhance.Brightness(view(1, 2)).enhance(0.7)}
    (tmp_path / "broken.jpg").write_text("no photo")
    paths = [*saved(tmp_path, photos), tmp_path / "broken.jpg", tmp_path / "gone.png"]
    expected = [["a.jpg", "c.png"], ["b.jpg", "e.webp"], ["d.jpg"], ["broken.jpg"], ["gone.png"]]
    assert named(groups_of(paths, 5)) == expected
    assert groups_of([], 5) == []


def test_a_pan_is_one_group_or_else_runs_in_the_order_of_its_frames(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("vocal.formats.datasets.near_identical._PAIRS", 100)
    paths = sorted(saved(tmp_path, {f"{i}.jpg": view(0, 3 * i) for i in range(30)}))
    assert groups_of(paths, 30) == [paths] and not capsys.readouterr().err
    runs = sorted(sorted(int(path.stem) for path in group) for group in groups_of(paths, 10))
    assert runs == [list(range(start, start + 10)) for start in (0, 10, 20)]
    assert "30 photos are near-identical" in capsys.readouterr().err


def test_a_fixed_cameras_photos_of_different_objects_are_not_one_group(tmp_path):
    photos = {f"{i}.png": view(0) for i in range(12)}
    for i, photo in enumerate(photos.values()):
        x, y = 20 + 100 * (i // 2 % 3), 40 + 120 * (i // 6)
        ImageDraw.Draw(photo).rectangle([x, y, x + 30, y + 30], "white")
    assert named(groups_of(saved(tmp_path, photos), 4)) == [
        [f"{i}.png", f"{i + 1}.png"] for i in range(0, 12, 2)
    ]


@pytest.mark.parametrize(("wanted", "most", "taken"), [(1, 9, "a"), (4, 9, "abcde"), (4, 4, "afg")])
def test_groups_are_taken_whole(wanted, most, taken):
    assert first_of(map(list, ["a", "bcde", "fg"]), wanted, most) == list(taken)


def test_groups_are_dealt_whole():
    assert dealt(map(list, ["abc", "d", "e", "fg"]), 2) == [list("abc"), list("defg")]
    assert dealt([["a"]], 3) == [["a"]]
