"""A live run that nobody watches: drops, signals, a full disk, restarts and a bounded folder."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import av
import polars as pl
import pytest

from tests.cameras import camera, free_port, mediamtx, send, until
from tests.cli.test_commands import command  # noqa: F401
from tests.clips import read_clip, squares, write_clip
from tests.jobs.test_outputs import contents, full_disk
from tests.jobs.test_video import detect  # noqa: F401
from vocal.formats import live
from vocal.jobs import segments
from vocal.jobs.live_log import STATE_FILE

REGIONS = "--line=80,0,80,50", "--zone=10,50,60,50,60,96,10,96"
STAND_IN = """
import tests.clips, vocal.cli, vocal.detector
vocal.detector.Detector = tests.clips.ColourDetector
vocal.cli.main()
"""


def passing(count=1):
    """A red square crosses the line in each 50 frames, and a green one is parked in the zone."""
    parked = "=green", 24, 64
    return [squares(parked, *[("red", 6 * i, 10)] * (i < 25)) for i in range(50)] * count


def clip(count=1):
    """Two frames a second, so that a busy machine drops none."""
    frames = passing(count)
    return write_clip(Path("clip.ts"), frames, [500 * i for i in range(len(frames))])


def rows(name):
    path = Path(f"out/{name}.csv")
    return pl.read_csv(path) if path.exists() and path.stat().st_size else pl.DataFrame()


@pytest.fixture(autouse=True)
def quick_and_direct(monkeypatch):
    monkeypatch.setattr(live, "_FIRST_WAIT", 0.05)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def piped(detect):  # noqa: F811
    def run(path, *arguments):
        Path("door").unlink(missing_ok=True)
        os.mkfifo("door")
        with subprocess.Popen(["cp", path, "door"]) as source:
            try:
                return detect("door", *REGIONS, *arguments)
            finally:
                source.kill()

    return run


@contextmanager
def stopped_after(work, stop=signal.SIGTERM):
    def run():
        try:
            work()
        finally:
            os.kill(os.getpid(), stop)

    before = signal.signal(stop, lambda *_: None)  # in case the run has failed already
    try:
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(run)
            yield
        outcome.result()
    finally:
        signal.signal(stop, before)


def test_counts_go_on_past_drops_and_a_closed_terminal_leaves_whole_files(detect):  # noqa: F811
    content, seen, asked = clip().read_bytes(), [], []

    def respond(handler, number):
        asked.append(number)
        return send(handler, content) if number < 3 else handler.send_error(503)

    def watch():
        for count in (1, 3):
            until(lambda count=count: len(rows("crossings")) >= count)
            seen.append((Path("out/crossings.csv").stat().st_ino, Path("out/crossings.csv").read_bytes()))
        until(lambda: len(asked) > 4)

    with (
        camera(respond) as port,
        stopped_after(watch, signal.SIGHUP),
    ):
        assert detect(f"http://127.0.0.1:{port}/door", *REGIONS) == 0
    assert seen[0][0] == seen[1][0] and seen[1][1].startswith(seen[0][1])  # appended
    assert rows("objects").row(0)[1:] == (3, 1) and len(rows("zones")) == 1
    assert rows("gaps")["cause"].to_list() == ["the stream ended"] * 3 and rows("gaps")["seconds"].min() > 0
    assert all(datetime.fromisoformat(wall).tzinfo for wall in rows("crossings")["wall_time"])
    tracks = pl.read_parquet("out/tracks/http-127.0.0.1.parquet")
    assert tracks["frame"].n_unique() == len(read_clip("out/drawn/http-127.0.0.1.mp4"))
    assert set(tracks["track_name"].drop_nulls()) == {"red", "=green"} and tracks["time"].is_sorted()


def test_after_kill_9_all_but_the_last_seconds_is_there_and_the_counts_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = [sys.executable, "-c", STAND_IN, "detect", "-", "--out", "out", *REGIONS]
    settings = {"stdin": subprocess.PIPE, "env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}}
    with subprocess.Popen(arguments, **settings) as run:
        try:
            run.stdin.write(clip(2).read_bytes())
            run.stdin.flush()
            until(lambda: any("\n95," in path.read_text() for path in Path("out").glob("tracks/*")), 120)
        finally:
            run.kill()
    assert len(rows("crossings")) == 2 and len(read_clip("out/drawn/stdin.mp4")) > 85
    with Path("out/tracks/stdin.csv").open("a") as file:
        file.write('99,49.5,"cut')
    subprocess.run(arguments, input=clip().read_bytes(), env=settings["env"], check=True)
    assert rows("objects").row(0)[1:] == (3, 1) and rows("crossings")["track_id"].n_unique() == 3
    assert (len(rows("zones")), rows("gaps")["cause"].to_list()) == (1, ["the run was stopped"])
    tracks = pl.read_parquet(sorted(Path("out/tracks").iterdir()))
    assert tracks["time"].is_sorted() and tracks["frame"].n_unique() > 135


def test_a_restart_completes_cut_rows_and_takes_back_open_visits(piped):
    assert piped(clip()) == 0
    whole, record = Path("out/crossings.csv").read_bytes(), Path("out/.vocal-detect.jsonl")
    state = json.loads(Path("out", STATE_FILE).read_text())
    state["appended"]["crossings.csv"] = [0, whole.decode()]  # as if a kill had cut these short
    Path("out", STATE_FILE).write_text(json.dumps(state))
    Path("out/crossings.csv").write_bytes(whole[:-20])
    record.write_text(record.read_text() + f'["crossings.csv", "growing"]\n["{STATE_FILE}", "growing"]\n')
    first = rows("zones").row(0, named=True)
    assert piped(clip()) == 0
    assert Path("out/crossings.csv").read_bytes().startswith(whole) and len(rows("crossings")) == 2
    (visit,) = rows("zones").rows(named=True)
    assert visit["entry_wall_time"] == first["entry_wall_time"] and visit["seconds"] > 2 * first["seconds"]


def test_another_command_starts_anew_and_keeps_the_earlier_run(piped):
    assert piped(clip()) == 0
    earlier = contents("out")
    assert piped(clip(), "--only", "red") == 0
    assert (len(rows("crossings")), contents("out-earlier-1")) == (1, earlier)
    Path("out/crossings.csv").write_text("mine")
    assert "edited since" in piped(clip(), "--only", "red")
    Path("out", STATE_FILE).write_text('{"version": 2}')
    assert "format 2" in piped(clip())


def test_a_full_disk_ends_with_one_line_and_keeps_what_was_written(piped):
    path = clip(8)
    with full_disk(30_000):
        ended = piped(path)
    assert "cannot write it" in ended and "\n" not in ended
    drawn, counted = 0, len(rows("crossings"))
    with av.open("out/drawn/door.mp4") as file, suppress(av.FFmpegError):
        for _ in file.decode(video=0):
            drawn += 1
    assert drawn > 20 and counted
    assert piped(clip()) == 0
    assert len(rows("crossings")) == counted + 1
    assert pl.read_parquet("out/tracks/door.parquet")["frame"].n_unique() >= drawn - 10


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_the_oldest_segments_make_room_but_an_edited_one_stays(piped, monkeypatch, form):
    monkeypatch.setattr(segments, "_SECONDS", 10)
    monkeypatch.setattr(segments, "_LARGEST", 0.5)
    options = "--format", form, "--keep", "0.001"
    assert piped(clip(), *options) == 0
    assert [len(read_clip(path)) for path in sorted(Path("out/drawn").iterdir())] == [20, 20, 10]
    first, *others = sorted(Path("out/drawn").iterdir())
    first.write_bytes(b"mine" * 10**4)
    monkeypatch.setattr(segments, "_ROOM", {"drawn": 0.08, "tracks": 0.04})
    assert piped(clip(6), *options) == 0
    assert first.exists() and not any(map(Path.exists, others)) and len(rows("crossings")) == 7
    assert 0 < sum(path.stat().st_size for path in Path("out").glob("*/door_*")) < 120_000
    read = pl.read_csv if form == "csv" else pl.read_parquet
    assert read(max(Path("out/tracks").iterdir()))["frame"].max() == 349


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx on the PATH")
@pytest.mark.slow
def test_an_rtsp_server_that_is_stopped_and_started_leaves_a_gap_and_the_true_counts(detect, tmp_path):  # noqa: F811
    port, started, idle = free_port(), threading.Event(), passing()[-1]

    def filmed():
        """Nothing passes until the run is watching."""
        while "is reading" not in (tmp_path / "mediamtx.log").read_text():
            yield idle
        yield from [idle] * 50 + passing(2)
        yield from itertools.repeat(idle)

    def serve():
        for count in (2, 4):
            with mediamtx(tmp_path, port, filmed()):
                started.set()
                until(lambda count=count: len(rows("crossings")) == count)
                threading.Event().wait(2)
            threading.Event().wait(2)

    with stopped_after(serve):
        started.wait(60)
        assert detect(f"rtsp://127.0.0.1:{port}/door", *REGIONS) == 0
    assert rows("objects").row(0)[1:] == (4, 1) and (len(rows("crossings")), len(rows("zones"))) == (4, 1)
    assert len(rows("gaps")) == 2 and rows("gaps")["seconds"][0] > 2
