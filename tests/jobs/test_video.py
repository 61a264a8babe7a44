"""`vocal detect` on videos. The detector is a stand-in that finds coloured squares."""

import sys
from collections import Counter
from pathlib import Path

import av
import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from tests.cli.test_commands import command  # noqa: F401
from tests.clips import ColourDetector, crossing, read_clip, squares, write_clip
from tests.jobs.test_outputs import contents, full_disk, put, shown
from vocal.formats import long_table
from vocal.formats.detections import Detection
from vocal.formats.video import Frame, Video
from vocal.support.cache import feature_cache
from vocal.tracking.tracks import Tracks

BLANK = Image.new("RGB", (64, 64))


@pytest.fixture
def detect(command, monkeypatch):  # noqa: F811
    monkeypatch.setattr("vocal.detector.Detector", ColourDetector)
    return lambda *arguments: command("detect", "--out", "out", *arguments)


@pytest.mark.parametrize("every", [1, 5])
def test_each_object_is_one_track_from_its_first_frame(detect, monkeypatch, capsys, every):
    monkeypatch.setattr(long_table, "_ROWS_PER_PART", 7)
    assert detect(str(write_clip("clip.mov", crossing())), "--every", str(every)) == 0
    table, frames = pl.read_parquet("out/tracks/clip.mov.parquet"), np.arange(0, 30, every)
    red = table.filter(name="red")
    assert red["frame"].to_list() == frames.tolist()
    np.testing.assert_allclose(red["time"], frames / 25)
    np.testing.assert_allclose(red["x1"], 4 * frames, atol=1)
    assert set(table["track_id", "track_name"].rows()) == {(1, "red"), (2, "=green")}
    assert pl.read_csv("out/objects.csv").to_dicts() == [{"file_name": "clip.mov", "red": 1, "'=green": 1}]
    assert "1 red, 1 =green" in capsys.readouterr().out
    drawn = read_clip("out/drawn/clip.mov.mp4")
    assert [time for time, _ in drawn] == pytest.approx(frames / 25)
    assert np.abs(drawn[0][1] - crossing()[0].astype(int)).max() > 150


def test_a_variable_frame_rate_keeps_its_times_and_a_pause_ends_no_track(detect):
    times = [0, 20, 90, 100, 350, 5350, 5360, 5400]
    write_clip("clip.mkv", crossing(8), [time + 700 for time in times])
    assert detect("clip.mkv", "--format", "csv") == 0
    table = pl.read_csv("out/tracks/clip.mkv.csv").filter(name="'=green", track_name="'=green", track_id=2)
    assert (table["time"] * 1000).to_list() == pytest.approx(times)
    assert [time * 1000 for time, _ in read_clip("out/drawn/clip.mkv.mp4")] == pytest.approx(times)


def test_frames_after_a_pause_of_hours_are_drawn_at_their_own_pace(detect):
    write_clip("night.mkv", crossing(12), [100 * i + 8 * 3_600_000 * (i // 4) for i in range(12)])
    assert detect("night.mkv") == 0
    steps = np.diff([time for time, _ in read_clip("out/drawn/night.mkv.mp4")])
    assert steps == pytest.approx([0.1, 0.1, 0.1, 3600] * 2 + [0.1] * 3)
    assert pl.read_parquet("out/tracks/night.mkv.parquet")["time"].max() == pytest.approx(16 * 3600 + 1.1)


def test_frames_that_are_searched_at_once_stay_in_order(detect, monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr(ColourDetector, "batch_size", 1)
    torch.set_num_threads(3)
    try:
        assert (detect(str(write_clip("a.mp4", crossing()))), torch.get_num_threads()) == (0, 3)
    finally:
        torch.set_num_threads(before)
    red = pl.read_parquet("out/tracks/a.mp4.parquet").filter(name="red")
    np.testing.assert_allclose(red["x1"], 4 * np.arange(30), atol=1)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_come_upright(tmp_path, degrees, mirror):
    stored = squares(("red", 8, 24))
    with Video(write_clip(tmp_path / "a.mp4", [stored], turn=(degrees, mirror))) as video:
        (frame,) = video.frames()
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirror else 1]
    assert np.abs(np.asarray(frame.picture, int) - shown).mean() < 0.8


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
        ("a.h264", "libx264"),
    ],
)
def test_whole_files_of_each_kind_have_all_frames_on_time_and_no_fault(tmp_path, name, codec):
    with Video(write_clip(tmp_path / name, crossing(), codec=codec)) as video:
        assert [frame.time for frame in video.frames()] == pytest.approx(np.arange(30) / 25)
    assert video.fault is None


def test_an_odd_size_is_drawn(detect):
    assert detect(str(write_clip("a.webm", [squares()[:95, :159]] * 2, codec="libvpx"))) == 0
    assert read_clip("out/drawn/a.webm.mp4")[0][1].shape == (96, 160, 3)
    assert pl.read_parquet("out/tracks/a.webm.parquet").is_empty()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_off_video_keeps_its_start_and_ends_with_one_line(detect, name):
    whole = write_clip(
        Path(name), crossing(300), **{"movflags": "faststart"} if "mp4" in name else {}
    ).read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 6 // 10])
    ended = detect(name, "--every", "10")
    assert f"{name}: the video is" in ended and "cut off" in ended and "\n" not in ended
    frames = pl.read_parquet(f"out/tracks/{name}.parquet")["frame"].n_unique()
    assert 3 < frames == len(read_clip(next(Path("out/drawn").iterdir()))) < 30


def test_a_video_without_a_picture_loses_no_other_result(detect, monkeypatch):
    whole = write_clip(Path("good.mp4"), crossing(4)).read_bytes()
    Path("cut.mp4").write_bytes(whole[: len(whole) // 2])
    Path("empty.mov").touch()
    with av.open("sound.mp4", "w") as file:
        stream, sound = (
            file.add_stream("aac", 8000),
            av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f4"), "fltp", "mono"),
        )
        sound.sample_rate = 8000
        file.mux(stream.encode(sound) + stream.encode())
    assert "sound.mp4: the video has no picture" in detect("sound.mp4", "good.mp4", "photos")
    before = contents("out")
    assert {"tracks/good.mp4.parquet", "drawn/good.mp4", "detections.json"} < before.keys()
    monkeypatch.setattr("vocal.detector.Detector", None)
    for name, cause in {"cut.mp4": "cut off", "empty.mov": "cannot read", "no.mp4": "no such file"}.items():
        assert cause in detect(name)
    assert "is for photos" in detect("good.mp4", "--format", "yolo")
    assert "a video must be named itself" in detect(str(Path("good.mp4").rename("out/good.mp4").parent))
    assert contents("out") == before | {"good.mp4": whole}


@pytest.mark.parametrize("name", ["drawn/a.mp4", "tracks/a.mp4.parquet", "objects.csv"])
def test_a_file_of_the_users_is_refused_before_any_work(detect, monkeypatch, name):
    put(f"out/{name}")
    monkeypatch.setattr("vocal.detector.Detector", None)
    assert f"out/{name}" in detect(str(write_clip("a.mp4", crossing(2))))
    assert contents("out") == {name: b"mine"}


def test_an_interrupted_video_is_not_searched_twice(detect, monkeypatch, tmp_path):
    seen, find = [], ColourDetector.detect

    def interrupted(self, photo, *arguments, **options):
        seen.append(photo)
        if len(seen) == 11:
            raise KeyboardInterrupt
        return find(self, photo)

    monkeypatch.setattr(ColourDetector, "detect", interrupted)
    assert detect(str(write_clip("a.mp4", crossing()))) != 0
    assert shown("out") == {}
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path / "empty"))
    assert detect("a.mp4") == 0
    assert (len(seen), len(pl.read_parquet("out/tracks/a.mp4.parquet"))) == (31, 60)


def test_photos_videos_and_another_step_each_keep_their_results(detect):
    write_clip("a.mp4", crossing(4))
    assert detect("photos") == detect("a.mp4") == detect("a.mp4", "--every", "2") == 0
    assert "detections.json" in shown("out-earlier-1").keys() - shown("out").keys()
    for folder, frames in (("out-earlier-2", 4), ("out", 2)):
        assert pl.read_parquet(f"{folder}/tracks/a.mp4.parquet")["frame"].n_unique() == frames


def test_a_full_disk_or_a_missing_extra_gives_one_line(detect, monkeypatch):
    write_clip("a.mp4", crossing())
    with full_disk():
        assert "cannot write it" in detect("a.mp4")
    assert shown("out") == {}
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install" in detect("a.mp4")


def test_the_real_detector_caches_no_features_of_frames(command):  # noqa: F811
    def cached():
        return feature_cache()._attempt(len)

    assert command("detect", str(write_clip("a.mp4", crossing(1))), "--classes", "mug") == 0
    before = cached()
    assert command("detect", str(write_clip("a.mp4", crossing(4))), "--classes", "mug") == 0
    assert cached() == before
    assert pl.read_parquet("detections/tracks/a.mp4.parquet")["frame"].n_unique() == 4


def followed(*frames):
    tracks = Tracks(25, 0.25)
    seen = tracks.follow((Frame(i, i / 25, BLANK), found) for i, found in enumerate(frames))
    return [one.ids for one in seen], Counter(tracks.names.values())


def test_a_flickering_label_a_gap_and_a_second_label_make_no_new_object():
    cat, dog = (Detection(name, 0.5, (0, 0, 20, 20)) for name in ("cat", "dog"))
    blip = Detection("dog", 0.9, (100, 100, 120, 120))
    ids, counts = followed([dog, cat], [blip, cat], [cat], [], [], [dog], [cat, dog])
    assert ids == [[1, 1], [None, 1], [1], [], [], [1], [1, 1]]
    assert counts == {"cat": 1}
    assert followed(*[[cat]] * 4, *[[]] * 100, *[[cat]] * 4)[1] == {"cat": 2}


def test_a_faint_box_continues_a_track_but_starts_none():
    sure, faint = (Detection("cat", score, (0, 0, 20, 20)) for score in (0.5, 0.3))
    assert followed([faint], [faint], [sure], [faint], [faint])[0] == [[None], [None], [1], [1], [1]]
