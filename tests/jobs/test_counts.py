"""Lines, zones and live sources in `vocal detect`, and `Detector.track`."""

import base64
import os
import signal
import threading
import time
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import vocal
from tests.cli.test_commands import command  # noqa: F401
from tests.clips import ColourDetector, crossing, read_clip, squares, write_clip
from tests.jobs.test_outputs import contents
from tests.jobs.test_video import detect  # noqa: F401

LINE, ZONE = "--line=80,0,80,96", "--zone=40,0,100,0,100,40,40,40"


def crossings():
    return pl.read_csv("out/crossings.csv").sort("direction")


def test_crossings_and_visits_are_those_of_the_scene(detect, capsys):  # noqa: F811
    assert detect(str(write_clip("a.mp4", crossing())), LINE, "--line=0,40,160,40", ZONE) == 0
    assert crossings().columns == ["video", "line", "frame", "time", "track_id", "name", "direction"]
    assert crossings().rows() == [
        ("a.mp4", 1, 19, 0.76, 1, "red", "left_to_right"),
        ("a.mp4", 1, 18, 0.72, 2, "'=green", "right_to_left"),
    ]
    assert pl.read_csv("out/zones.csv").rows() == [("a.mp4", 1, 1, "red", 9, 0.36, 24, 0.96, 0.6)]
    assert "line 1: 1 left to right, 1 right to left" in capsys.readouterr().out


def test_another_threshold_line_or_zone_searches_no_frame_again(detect, monkeypatch):  # noqa: F811
    assert detect(str(write_clip("a.mp4", crossing())), "--threshold=0.3") == 0
    monkeypatch.setattr(ColourDetector, "detect", lambda *_: pytest.fail("searched again"))
    for threshold, count in (("0.1", 2), ("0.6", 0)):
        assert detect("a.mp4", f"--threshold={threshold}", LINE, ZONE) == 0
        assert len(crossings()) == count


def test_a_line_that_cannot_count_is_refused_before_any_work(detect, monkeypatch):  # noqa: F811
    monkeypatch.setattr("vocal.detector.Detector", None)
    write_clip("a.mp4", crossing(2))
    for line in ("500,0,500,96", "0.5,0,0.5,1.2"):
        assert "160 x 96 pixels" in detect("a.mp4", f"--line={line}")
    assert "are for videos" in detect("photos", LINE)
    assert "searched alone" in detect("-", "a.mp4")


def test_the_grid_needs_no_detector_and_moves_no_result(detect, monkeypatch):  # noqa: F811
    assert detect(str(write_clip("a.mp4", [squares()] * 2))) == 0
    monkeypatch.setattr("vocal.detector.Detector", None)
    assert detect("a.mp4", "--grid") == detect("a.mp4", "--grid", "--line=0.3,0,0.3,1") == 0
    row = np.asarray(Image.open("out/drawn/a.mp4-grid.jpg").convert("L"))[300]
    assert {round(x) for x in np.flatnonzero(row > 100) * 160 / len(row)} == {48, *range(20, 160, 20)}
    assert Path("out/drawn/a.mp4").exists() and "is for videos" in detect("photos", "--grid")


def test_shares_and_feet_reach_the_counts(detect):  # noqa: F811
    write_clip("a.mp4", crossing())
    for anchor, visits in (("centre", []), ("feet", ["red"])):
        assert (
            detect("a.mp4", "--line=50%,0,50%,100%", "--zone=40,20,99,20,99,40,40,40", "--anchor", anchor)
            == 0
        )
        assert crossings()["frame"].to_list() == [19, 18]
        assert pl.read_csv("out/zones.csv")["name"].to_list() == visits


def test_only_keeps_some_classes_and_lists_their_photos_best_first(detect, monkeypatch, capsys):  # noqa: F811
    find = ColourDetector.detect
    monkeypatch.setattr(
        ColourDetector, "detect", lambda *given: [replace(d, score=d.box[0] / 100) for d in find(*given)]
    )
    Path("site").mkdir()
    for name, x in (("a", 30), ("=b", 80), ("c", 10)):
        Image.fromarray(squares(("red", x, 5), ("=green", 90, 60))).save(f"site/{name}.png")
    assert detect("site", "--only", "RED", "--threshold", "red=0.2", "--format", "csv") == 0
    assert pl.read_csv("out/photos.csv").rows() == [("'=b.png", "red", 0.8, 1), ("a.png", "red", 0.3, 1)]
    assert pl.read_csv("out/counts.csv").rows() == [("'=b.png", 1), ("a.png", 1), ("c.png", 0)]
    assert "0.80  =b.png  (red)\n  0.30  a.png" in capsys.readouterr().out
    assert detect("site", "--threshold", "red=0.5", "--format", "csv") == 0
    assert pl.read_csv("out/counts.csv").drop("file_name").rows() == [(1, 1), (0, 1), (0, 1)]
    assert "no class 'blue'" in detect("site", "--only", "red, blue")
    assert "from 0 to 1" in detect("site", "--threshold", "red=2")


def test_only_and_thresholds_hold_in_a_video_and_search_no_frame_again(detect, monkeypatch):  # noqa: F811
    assert detect(str(write_clip("a.mp4", crossing())), "--only", "red") == 0
    assert pl.read_csv("out/objects.csv").to_dicts() == [{"file_name": "a.mp4", "red": 1}]
    monkeypatch.setattr(ColourDetector, "detect", lambda *_: pytest.fail("searched again"))
    assert detect("a.mp4", "--threshold", "red=0.6") == 0
    assert pl.read_csv("out/objects.csv").rows() == [("a.mp4", 0, 1)]


@pytest.fixture
def pipe():
    """A named pipe that a thread writes a clip to. With `hold` it stays open until the test ends."""
    ended = threading.Event()

    def make(frames, hold=False):
        content = write_clip(Path("clip.ts"), frames).read_bytes()
        os.mkfifo("camera")

        def write(path):
            with path.open("wb", buffering=0) as file:
                file.write(content)
                ended.wait(60 * hold)

        threading.Thread(target=write, args=[Path("camera").absolute()], daemon=True).start()
        return "camera"

    yield make
    ended.set()


def test_a_slow_detector_drops_frames_of_a_pipe_and_still_counts(detect, pipe, monkeypatch):  # noqa: F811
    find = ColourDetector.detect
    monkeypatch.setattr(ColourDetector, "detect", lambda *given: time.sleep(0.1) or find(*given))
    assert detect(pipe(crossing()), "--format=csv") == 0
    frames = pl.read_csv("out/tracks/camera.csv")["frame"].unique()
    assert len(frames) == len(read_clip("out/drawn/camera.mp4")) < 20
    assert (frames.min(), frames.max()) == (0, 29)


def test_counts_are_written_as_they_come_and_ctrl_c_leaves_whole_files(detect, pipe):  # noqa: F811
    def interrupt(path):
        for _ in range(600):
            if path.exists() and "left_to_right" in path.read_text():
                break
            time.sleep(0.05)
        seen.append(path.read_text())
        os.kill(os.getpid(), signal.SIGINT)

    seen = []
    assert detect("photos") == 0
    threading.Thread(target=interrupt, args=[Path("out/crossings.csv").absolute()]).start()
    assert detect(pipe(crossing(300), hold=True), LINE) == 0
    assert "left_to_right" in seen[0]
    assert pl.read_parquet("out/tracks/camera.parquet")["frame"].n_unique() == len(
        read_clip("out/drawn/camera.mp4")
    )
    assert Path("out-earlier-1/detections.json").exists()


class Guarded(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:sesame').decode()}":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_a_streams_password_is_used_and_reaches_no_output(detect, capfd, monkeypatch):  # noqa: F811
    write_clip("clip.ts", crossing(8))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        place = f"127.0.0.1:{server.server_port}/clip.ts?key=sesame"
        assert detect(f"http://me:sesame@{place}") == 0
        refusal = detect(f"http://me:sesame2@{place}")
        monkeypatch.setenv("VOCAL_STREAM_PASSWORD", "sesame")
        assert detect(f"http://me@{place}") == 0
        server.shutdown()
    assert "http-127.0.0.1: cannot read the video" in refusal
    assert pl.read_csv("out/objects.csv")["file_name"].to_list() == ["http-127.0.0.1"]
    assert "sesame" not in repr([refusal, capfd.readouterr(), contents("out")])


def test_track_gives_each_frames_detections_with_ids(tmp_path, owl_checkpoint):
    clip = write_clip(tmp_path / "a.mp4", crossing(1) * 8)
    detector = vocal.Detector("mug", checkpoint=owl_checkpoint)
    with pytest.raises(vocal.VocalError, match=r"Detector\.track"):
        detector.detect(clip)
    alone = detector.detect(read_clip(clip)[0][1], 0)
    frames = list(detector.track(clip, alone[0].score / 3, every=2))
    assert [(found.frame, found.time) for found in frames] == [(0, 0), (2, 0.08), (4, 0.16), (6, 0.24)]
    assert frames[0][0].box == pytest.approx(alone[0].box, abs=1)
    assert len({found[0].track_id for found in frames} - {None}) == 1
    assert (
        frames[0].to_supervision().tracker_id[0]
        == frames[0].to_polars()["track_id"][0]
        == frames[0][0].track_id
    )
