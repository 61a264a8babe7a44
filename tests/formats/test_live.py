"""Live sources: their clocks, their protocols, and lost connections."""

import itertools
import re
import shutil
import sys
import threading
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from itertools import islice
from types import SimpleNamespace

import av
import numpy as np
import pytest

from tests.cameras import (
    camera,
    files_in,
    free_port,
    mediamtx,
    send,
    send_mjpeg,
    tunnel_to,
    until,
    write_certificate,
)
from tests.clips import crossing, write_clip
from vocal.formats import live, live_source
from vocal.formats.clock import LiveClock
from vocal.formats.live import LiveSource, LiveVideo
from vocal.support.errors import VocalError

needs_mediamtx = pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx on the PATH")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def opened(address):
    return LiveVideo(LiveSource.of(address), threading.Event())


def frames_at(address, count=None):
    with opened(address) as video:
        return list(islice(video.frames(), count))


STEPS = np.arange(40) / 10


@pytest.mark.parametrize(
    "stamps",
    [
        STEPS + 36000,
        [None] * 40,
        [7.0] * 40,
        STEPS + 3600 * (STEPS > 2),
        STEPS + 5 * (STEPS > 2),
        STEPS - 3600 * (STEPS > 2),
        (STEPS + 95441.7) % (2**33 / 90000),
        STEPS + 900 * (STEPS == 2),
    ],
    ids=["late", "missing", "frozen", "jumps", "jumps a little", "goes back", "wraps", "one is wrong"],
)
def test_a_cameras_time_is_true_whatever_its_stamps(stamps):
    clock = LiveClock(0, 25, may_be_recorded=False)
    assert [
        clock.tick(stamp, 500 + at, 0.1) for stamp, at in zip(stamps, STEPS, strict=True)
    ] == pytest.approx(STEPS)


def test_stamps_hold_through_a_burst_and_a_true_pause():
    stamps, clock = STEPS + 30 * (STEPS > 2), LiveClock(0, 10, may_be_recorded=False)
    arrivals = np.ceil(np.append(stamps[1:], stamps[-1]))  # a parser holds a frame until the next one comes
    assert [clock.tick(*pair, 0) for pair in zip(stamps, arrivals, strict=True)] == pytest.approx(stamps)


def test_a_piped_recording_without_stamps_goes_at_its_rate_and_a_piped_camera_by_the_clock():
    recording, filmed = LiveClock(0, 25, may_be_recorded=True), LiveClock(0, 25, may_be_recorded=True)
    assert [recording.tick(None, at / 100, 0) for at in STEPS] == pytest.approx(np.arange(40) / 25)
    assert [filmed.tick(None, at, 0.1) for at in STEPS] == pytest.approx(STEPS)


def test_an_mjpeg_camera_goes_by_the_wall_clock_in_its_zone(monkeypatch):
    sent, began = [], datetime.now(UTC)
    with monkeypatch.context() as patch, camera(lambda h, _: send_mjpeg(h, crossing(), 5, sent)) as port:
        patch.setenv("TZ", "XYZ-5:30")
        time.tzset()
        *_, first, _, _, _, last = frames_at(f"http://127.0.0.1:{port}/video", 8)
    time.tzset()
    assert last.time - first.time == pytest.approx(sent[last.number] - sent[first.number], rel=0.5)
    assert last.wall.endswith("+05:30") and began < datetime.fromisoformat(last.wall) < datetime.now(UTC)


def test_a_busy_reader_gets_the_newest_frame_of_a_fast_camera():
    sent, frames = [], itertools.cycle(crossing())
    with (
        camera(lambda h, _: send_mjpeg(h, frames, 100, sent)) as port,
        opened(f"http://127.0.0.1:{port}") as video,
    ):
        next(seen := video.frames())
        until(lambda: len(sent) > 150)
        assert next(seen).number > 90  # at the 25 a second that FFmpeg makes up, it would be 40


@pytest.mark.parametrize("stalls", [False, True])
def test_a_lost_connection_is_tried_again_ever_later_and_leaves_a_gap(tmp_path, monkeypatch, capsys, stalls):
    clip, over = write_clip(tmp_path / "a.ts", crossing(10)).read_bytes(), threading.Event()
    monkeypatch.setattr(live, "_FIRST_WAIT", 0.05)
    for module in (live, live_source) if stalls else ():
        monkeypatch.setattr(module, "SILENCE_SECONDS", 1.0)

    def respond(handler, number):
        if number in (1, 2):
            return handler.send_error(503)
        send(handler, clip * 12 if stalls else clip)
        over.wait(30 * stalls)

    with camera(respond) as port, opened(f"http://127.0.0.1:{port}/?key=sesame") as video:
        frames = list(itertools.takewhile(lambda _: not video.gaps, video.frames()))
        over.set()
    said, gap = capsys.readouterr().err, video.gaps[0]
    assert (
        re.findall(r"connecting again in (.*) s", said)[:3] == ["0.05", "0.1", "0.2"] and "sesame" not in said
    )
    assert gap.cause == ("no picture for 1 s" if stalls else "the stream ended")
    assert (
        gap.end.time - gap.start.time >= 0.35 and gap.end.number == gap.start.number + 1 > frames[-1].number
    )


def write_playlist(path, frames, **options):
    with av.open(
        str(path), "w", container_options={"hls_time": "0.2", "hls_list_size": "0"} | options
    ) as file:
        stream = file.add_stream("libx264", 25, {"g": "5", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for pixels in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())


@pytest.fixture
def renditions(tmp_path):
    """An HLS master playlist, whose largest rendition is in the middle."""
    master = "#EXTM3U\n"
    for scale in (1, 3, 2):
        frames = [one.repeat(scale, 0).repeat(scale, 1) for one in crossing(1) * 40]
        write_playlist(tmp_path / f"{scale}x.m3u8", frames)
        master += f"#EXT-X-STREAM-INF:BANDWIDTH={scale}00000\n{scale}x.m3u8\n"
    (tmp_path / "master.m3u8").write_text(master)
    return tmp_path


def test_of_a_master_playlist_the_largest_rendition_alone_is_played(renditions):
    with camera(files_in(renditions, asked := [])) as port:
        frames = frames_at(f"http://127.0.0.1:{port}/master.m3u8")
    assert {frame.picture.size for frame in frames} == {(480, 288)} and frames[-1].number == 39
    assert [path for path in asked if re.search(r"x[2-9]\.ts", path)] == [f"/3x{n}.ts" for n in range(2, 8)]


@pytest.mark.parametrize("name", ["3x0.ts", "master.m3u8"])
def test_https_is_verified(renditions, monkeypatch, name):
    own, other = write_certificate(renditions / "own.pem"), write_certificate(renditions / "b.pem", "b.test")
    with camera(files_in(renditions), own) as port, camera(files_in(renditions), other) as misnamed:
        for trusted, where in ((other, port), (other, misnamed)):
            monkeypatch.setenv("SSL_CERT_FILE", trusted)
            with pytest.raises(VocalError, match="no trusted connection"):
                frames_at(f"https://localhost:{where}/{name}")
        monkeypatch.setenv("SSL_CERT_FILE", own)
        assert frames_at(f"https://localhost:{port}/{name}", 1)[0].picture.size == (480, 288)


@pytest.mark.parametrize("kind", ["encrypted", "one file", "fragments"])
def test_a_playlist_behind_a_redirect_is_played_over_https(tmp_path, monkeypatch, kind):
    (folder := tmp_path / "far").mkdir()
    (folder / "key").write_bytes(bytes(range(16)))
    (folder / "info").write_text(f"key\n{folder / 'key'}\n")
    options = {
        "encrypted": {"hls_key_info_file": str(folder / "info")},
        "one file": {"hls_flags": "single_file"},
        "fragments": {"hls_segment_type": "fmp4"},
    }
    write_playlist(folder / "a.m3u8", crossing(15), **options[kind])

    def respond(handler, _):
        if handler.path == "/near.m3u8":
            handler.send_response(302)
            handler.send_header("Location", "/far/a.m3u8")
            return handler.end_headers()
        start, end = handler.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        send(handler, (tmp_path / handler.path[1:]).read_bytes()[int(start) : int(end or 10**6) + 1], True)

    monkeypatch.setenv("SSL_CERT_FILE", own := write_certificate(tmp_path / "own.pem"))
    with camera(respond, own) as port:
        assert frames_at(f"https://localhost:{port}/near.m3u8")[-1].number == 14


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY", "http_proxy"])
def test_https_goes_through_a_proxy(tmp_path, monkeypatch, variable):
    write_clip(tmp_path / "a.ts", crossing(3))
    monkeypatch.setenv("SSL_CERT_FILE", own := write_certificate(tmp_path / "own.pem"))
    with camera(files_in(tmp_path), own) as port, camera(tunnel_to(port, asked := [])) as proxy:
        monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy}")
        assert frames_at(f"https://localhost:{port}/a.ts")[-1].number == 2
    assert set(asked) == {f"localhost:{port}"}


def test_srt_is_refused_by_name():
    with pytest.raises(VocalError, match="not a kind of address that is read"):
        LiveSource.of("srt://127.0.0.1:9000")


@pytest.mark.parametrize("listed", ["30", "25", "60"])
def test_a_macs_camera_opens_at_a_rate_it_lists_and_is_waited_for(tmp_path, monkeypatch, listed):
    """A stand-in for AVFoundation, by FFmpeg's source: no other rate is taken, and a read does not wait."""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        source = LiveSource.of("camera:0")
    file = av.open(str(write_clip(tmp_path / "a.ts", crossing(6))))
    packets = list(file.demux())

    def demux():
        yield from packets[:1]
        del packets[:1]
        raise av.error.BlockingIOError(35, "Resource temporarily unavailable")

    def open_device(address, format, container_options=None):
        assert (address, format) == ("0", "avfoundation")
        if (container_options or {}).get("framerate") != listed:
            raise av.error.OSError(5, "Input/output error")
        return nullcontext(
            SimpleNamespace(streams=file.streams, format=file.format, demux=demux, duration=None, size=None)
        )

    monkeypatch.setattr(av, "open", open_device)
    with LiveVideo(source, threading.Event()) as video:
        assert next(frame for frame in video.frames() if frame.number == 5).time == pytest.approx(0.2)
    assert not video.fault and not video.gaps


@needs_mediamtx
@pytest.mark.slow
@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_rtsp_opens_with_either_transport_alone(tmp_path, transport):
    with mediamtx(tmp_path, port := free_port(), itertools.cycle(crossing()), transport) as log:
        assert len(frames_at(f"rtsp://127.0.0.1:{port}/door", 5)) == 5
        assert f"with {transport.upper()}" in log.read_text()


@needs_mediamtx
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rtsp", "rtmp"])
def test_rtsps_and_rtmps_are_verified(tmp_path, monkeypatch, kind):
    own, port, rtp = write_certificate(tmp_path / "own.pem"), free_port(), free_port()
    settings = {kind: True, f"{kind}Encryption": "optional", f"{kind}sAddress": f"127.0.0.1:{port}"}
    settings |= {f"{kind}ServerKey": own, f"{kind}ServerCert": own, "rtmpAddress": f"127.0.0.1:{rtp}"}
    with mediamtx(tmp_path, free_port(), itertools.cycle(crossing()), **settings):
        monkeypatch.setenv("SSL_CERT_FILE", write_certificate(tmp_path / "other.pem"))
        with pytest.raises(VocalError, match="no trusted connection"):
            frames_at(f"{kind}s://localhost:{port}/door", 1)
        monkeypatch.setenv("SSL_CERT_FILE", own)
        assert len(frames_at(f"{kind}s://localhost:{port}/door", 3)) == 3
