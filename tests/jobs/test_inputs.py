"""What `vocal detect` takes for photos and videos. The detector is a stand-in that finds coloured squares."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import tifffile
from PIL import Image

import vocal
from tests.cli.test_commands import command  # noqa: F401
from tests.clips import ColourDetector, crossing, read_clip, squares, write_clip
from tests.formats.test_video_streams import write
from tests.jobs.test_video import detect  # noqa: F401
from vocal.jobs import cluster
from vocal.jobs.search import Search, result_of

PAGES = [squares(), squares(("red", 8, 24)), squares(("red", 100, 24))]


@pytest.fixture
def run(detect):  # noqa: F811
    Path("scans").mkdir()
    tifffile.imwrite("scans/stack.tif", np.stack(PAGES), photometric="rgb")
    return detect


def lefts():
    """Of each photo's boxes."""
    content = json.loads(Path("out/detections.json").read_text())
    return {
        image["file_name"]: [
            box["bbox"][0] for box in content["annotations"] if box["image_id"] == image["id"]
        ]
        for image in content["images"]
    }


@pytest.mark.parametrize("path", ["scans", "scans/stack.tif"])
def test_every_page_is_searched_and_drawn(run, path):
    assert run(path) == 0
    assert lefts() == {"stack.tif#1": [], "stack.tif#2": [8], "stack.tif#3": [100]}
    assert sorted(file.name for file in Path("out/drawn").iterdir()) == [f"{name}.jpg" for name in lefts()]


def test_one_page_can_be_named_and_a_changed_stack_is_searched_again(run):
    assert run("scans/stack.tif#3") == 0
    assert lefts() == {"stack.tif#3": [100]}
    tifffile.imwrite("scans/stack.tif", np.stack(PAGES[::-1] * 2), photometric="rgb")
    assert run("scans/stack.tif#3") == 0
    assert lefts() == {"stack.tif#3": []}


def test_each_page_has_a_photo_and_labels_of_its_own_in_yolo(run):
    assert run("scans", "--format", "yolo") == 0
    for number, page in enumerate(PAGES, 1):
        assert np.abs(np.asarray(Image.open(f"out/images/stack.tif#{number}.jpg"), int) - page).mean() < 1
        assert len(Path(f"out/labels/stack.tif#{number}.txt").read_text().splitlines()) == (number > 1)
    Image.fromarray(PAGES[0]).save("scans/stack.tif#2.jpg")
    assert "would share one drawing" in run("scans")


def test_a_clusters_worker_reads_a_page(run):
    task = pa.Table.from_pylist([{"name": b"stack.tif#3", "path": b"scans/stack.tif#3"}])
    (row,) = cluster._Worker(pickle.dumps(Search(ColourDetector())))(task).to_pylist()
    assert [found.box[0] for found in result_of("", row["entry"]).detections] == [100]


def test_the_library_does_not_take_a_stack_for_its_first_page(checkpoint, tmp_path):
    tifffile.imwrite(path := tmp_path / "stack.tif", np.stack(PAGES), photometric="rgb")
    detector = vocal.Detector("mug", checkpoint=checkpoint)
    assert list(detector.detect_many(path, 0)) == [detector.detect(page, 0) for page in PAGES]
    with pytest.raises(vocal.VocalError, match="has 3 pages"):
        detector.detect(path)


@pytest.mark.parametrize("name", ["clip.asf", "clip.dav", "clip", "clip.jpg"])
def test_a_video_is_tracked_whatever_its_name(run, name):
    write_clip(Path("made.asf"), crossing(4), codec="wmv2").rename(name)
    assert run(name) == 0
    assert pl.read_csv("out/objects.csv").to_dicts() == [{"file_name": name, "red": 1, "'=green": 1}]


def test_a_photo_with_a_videos_name_is_a_photo(run):
    Image.fromarray(PAGES[1]).save("still.mp4", "PNG")
    assert run("still.mp4") == 0
    assert lefts() == {"still.mp4": [8]}


def test_a_raw_stream_is_drawn_at_its_own_rate(run):
    assert run(str(write("clip.h264"))) == 0
    assert [time for time, _ in read_clip("out/drawn/clip.h264.mp4")] == pytest.approx([0, 0.2, 0.4, 0.6])
