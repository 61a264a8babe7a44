"""Lines, zones and live sources in `vocal detect`, and `Detector.track`."""

import base64
import os
import signal
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest

import vocal
from tests.cli.test_commands import command  # noqa: F401
from tests.clips import ColourDetector, crossing, read_clip, write_clip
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
