"""What is a video, and its frames' times and colours."""

import socket
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.clips import crossing, write_clip
from vocal.formats.video import Video, is_video
from vocal.support.errors import VocalError
from vocal.training.sources import Source

COLOUR = np.array([200, 60, 40])
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)


def planes(weights, full=False):
    """COLOUR's luma and chroma, by the weights of red and blue. None stands for YCgCo."""
    red, green, blue = COLOUR / 255
    if weights is None:
        luma, chroma = (red + blue) / 4 + green / 2, [green / 2 - (red + blue) / 4, (red - blue) / 2]
    else:
        luma = weights[0] * red + (1 - sum(weights)) * green + weights[1] * blue
        chroma = [(blue - luma) / (2 - 2 * weights[1]), (red - luma) / (2 - 2 * weights[0])]
    span = 255 if full else 219 if weights is None else 224
    return [round(255 * luma if full else 16 + 219 * luma), *(round(128 + span * part) for part in chroma)]


def write(path, codec="libx264", count=4, size=(64, 48), values=(99, 99, 99), form=None, clock=5, **settings):
    """Plain frames, five a second."""
    with av.open(str(path), "w", format=form) as file:
        file.metadata["title"] = "TITLE"
        stream = file.add_stream(codec, 25 if codec in ("mpeg1video", "mpeg2video") else 5)
        context = stream.codec_context
        context.width, context.height = size
        for name, value in ({"pix_fmt": "yuv420p", "time_base": Fraction(1, clock)} | settings).items():
            setattr(context, name, value)
        for index in range(count):
            frame = av.VideoFrame(*size, context.pix_fmt)
            for plane, value in zip(frame.planes, values, strict=True):
                plane.update(bytes([value]) * plane.buffer_size)
            frame.pts, frame.time_base = index * clock // 5, Fraction(1, clock)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def frames_of(path):
    with Video(path) as video:
        return list(video.frames())


@pytest.mark.parametrize(
    ("form", "codec"),
    [("asf", "wmv2"), ("nut", "mpeg4"), ("h264", "libx264"), ("mp4", "libx264"), ("mpeg1video",) * 2],
)
@pytest.mark.parametrize("name", ["clip", "clip.dat", "clip.jpg", "100%d.bin"])
def test_a_video_is_known_by_its_content(tmp_path, form, codec, name):
    path = write(tmp_path / "made", codec, form=form, clock=25).rename(tmp_path / name)
    assert is_video(path)
    assert len(frames_of(path)) == 4


def test_photos_and_texts_are_no_videos_but_a_stream_of_jpegs_is(tmp_path):
    photo = Image.new("RGB", (32, 32))
    for name, form in [("a.mp4", "PNG"), ("photo", "JPEG"), ("a.ppm", "PPM"), ("b", "AVIF"), ("c", "TIFF")]:
        photo.save(tmp_path / name, form)
    (tmp_path / "notes.txt").write_text("Nothing moves here.\n" * 500)
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.mp4").read_bytes()[:20])
    (tmp_path / "empty.jpg").touch()
    assert [path.name for path in tmp_path.iterdir() if is_video(path)] == []
    assert is_video(write(tmp_path / "a.mjpeg", "mjpeg", pix_fmt="yuvj420p"))


def test_a_playlist_opens_neither_a_file_nor_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = write(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in [
            ("a.mp4", "ffconcat version 1.0\nfile other.ts\n"),
            ("a.m3u8", hls.format(other)),
            ("b.m3u8", hls.format(f"http://127.0.0.1:{server.getsockname()[1]}/a.ts")),
        ]:
            (tmp_path / name).write_text(text)
            with pytest.raises(VocalError, match="cannot read the video"):
                frames_of(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.h264", "libx264", {}),
        ("a.hevc", "libx265", {}),
        ("a.m4v", "mpeg4", {"form": "m4v", "clock": 1000}),
        ("a.asf", "wmv2", {"count": 2}),
        ("a.avi", "mpeg4", {"clock": 1000}),
        ("a.ivf", "libvpx", {"clock": 1000}),
    ],
)
def test_the_rate_and_the_times_are_the_streams_own(tmp_path, name, codec, options):
    with Video(write(tmp_path / name, codec, **options)) as video:
        assert [frame.time for frame in video.frames()] == [0, 0.2, 0.4, 0.6][: options.get("count", 4)]
        assert (video.rate, video.fault) == (pytest.approx(5), None)


def test_a_clock_is_not_taken_for_a_rate(tmp_path):
    for path in (write(tmp_path / "a.asf", "wmv2", count=1), write(tmp_path / "a.h264", clock=1000)):
        with Video(path) as video:
            assert video.rate == 25


@pytest.mark.parametrize(
    ("size", "weights", "tags"),
    [
        ((720, 576), BT601, {}),
        ((1280, 720), BT709, {}),
        ((720, 1280), BT709, {}),
        ((1280, 720), BT601, {"colorspace": 6}),
        ((64, 48), BT709, {"colorspace": 1, "color_range": 2}),
        ((64, 48), BT601, {"colorspace": 3}),
        ((64, 48), None, {"colorspace": 8}),
        ((64, 48), None, {"colorspace": 8, "color_range": 2}),
        ((64, 48), BT2020, {"colorspace": 9}),
        ((64, 48), BT2020, {"colorspace": 10}),
        ((64, 48), BT2020, {"colorspace": 12, "color_primaries": 9}),
        ((720, 486), BT601, {"options": {"flags": "+ildct+ilme"}}),
        ((64, 48), BT709, {"options": {"flags": "+ildct+ilme"}, "colorspace": 1, "color_range": 2}),
    ],
)
def test_colours_follow_the_declared_matrix_or_else_the_size(tmp_path, size, weights, tags):
    codec = "mpeg2video" if size == (720, 486) else "libx264"
    values = planes(weights, full=tags.get("color_range") == 2)
    for frame in frames_of(write(tmp_path / "a.mkv", codec, 2, size, values, clock=25, **tags)):
        assert frame.picture.size == size
        assert np.abs(np.asarray(frame.picture) - COLOUR).max() <= 3


@pytest.mark.parametrize("size", [(65, 49), (3, 1)])
def test_an_odd_size_keeps_its_last_row_and_column(tmp_path, size):
    (frame,) = frames_of(write(tmp_path / "a.mkv", "ffv1", 1, size, planes(BT601)))
    assert frame.picture.size == size
    assert np.abs(np.asarray(frame.picture) - COLOUR).max() <= 3


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = write(tmp_path / "a.avi", "mpeg4")
    path.write_bytes(path.read_bytes().replace(b"TITLE", "Größe".encode("latin-1")))
    assert len(frames_of(path)) == 4


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.flv", "a.nut", "a.mov"])
@pytest.mark.parametrize("start", [36_000_000, 95_443_000], ids=["at 10 hours", "where MPEG's wraps"])
def test_a_clock_that_starts_late_changes_nothing(tmp_path, name, start):
    path = write_clip(tmp_path / name, crossing(60), output_ts_offset=str(start / 1000))
    with Video(path) as video:
        assert [frame.time for frame in video.frames()] == pytest.approx(np.arange(60) / 25, abs=0.002)
    assert video.fault is None
    assert Source.of_video(path).count == len(list(Source.of_video(path).pictures())) == 5


def test_a_cut_off_video_is_noticed_though_its_clock_starts_late(tmp_path):
    whole = write_clip(path := tmp_path / "a.mkv", crossing(300), output_ts_offset="36000").read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with Video(path) as video:
        list(video.frames(50))
    assert "of 12.0 s" in video.fault


def test_a_jump_is_a_pause_unless_the_format_allows_jumps(tmp_path, capsys):
    times = [40 * i + 3_600_000 * (i > 19) for i in range(40)]
    paused, jumping = (write_clip(tmp_path / name, crossing(40), times) for name in ("a.mkv", "a.ts"))
    assert [frame.time * 1000 for frame in frames_of(paused)] == pytest.approx(times)
    assert len(list(Source.of_video(paused).pictures())) == 4
    assert [frame.time for frame in frames_of(jumping)] == pytest.approx(np.arange(40) / 25)
    assert capsys.readouterr().err.count("clock jumps") == 1


@pytest.mark.parametrize("sizes", [(32, 96, 96), (32, 64, 96), (96, 32, 32)])
def test_a_video_that_changes_its_size_is_shown_at_the_largest(tmp_path, sizes):
    parts = [write(tmp_path / "part.h264", size=(2 * side, side), count=10).read_bytes() for side in sizes]
    (tmp_path / "a.h264").write_bytes(b"".join(parts))
    assert [frame.picture.size for frame in frames_of(tmp_path / "a.h264")] == [(192, 96)] * 30
