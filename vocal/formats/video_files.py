"""Opening a video file, and what its packets tell before it is played: rate, length and size."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.files import stamp_of

USUAL_RATE = 25  # FFmpeg's, for a stream that states none
_CLOCK_RATE = 1000  # from here up, a rate is taken for that of the clock unless the frames' times bear it out
_TIMED_PACKETS = 50
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg plays text files as a terminal would show them
_SAMPLE_GROWTH = 1.2  # key frames are sampled ever more sparsely, so that a long file costs few
_STATE_THEIR_END = ("matroska,webm", "nut", "asf")  # in place of their length


@dataclass(frozen=True)
class Survey:
    rate: float
    count: int  # of frames
    size: tuple[int, int]  # the largest, as stored; browsers and calls change it as they record
    start: float  # the first stamp
    seconds: float  # as stated, or 0


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its largest picture stream."""
    av = extra("av", "video")
    # Before version 19, PyAV fails on a title that is not UTF-8.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with ExitStack() as stack:
        try:
            # FFmpeg gets the open file and no protocol, so it can open nothing that a playlist names.
            source = stack.enter_context(path.open("rb"))
            file = stack.enter_context(
                av.open(source, container_options={"protocol_whitelist": "none"}, **lenient)
            )
        except (av.FFmpegError, OSError) as error:
            unopened = isinstance(error, OSError) and not isinstance(error, av.FFmpegError) and error.filename
            cause = error.strerror if unopened else "it is cut off, damaged or not a video"
            raise VocalError(f"{path}: cannot read the video: {cause}") from None
        yield file, largest_stream(file, path)


def largest_stream(file: Any, name: object) -> Any:
    cover = extra("av", "video").stream.Disposition.attached_pic
    streams = [
        one
        for one in file.streams.video
        if one.codec_context and one.codec_context.name not in _TEXT_CODECS and cover not in one.disposition
    ]
    if not streams:
        raise VocalError(f"{name}: the video has no picture that can be decoded")
    return max(streams, key=lambda one: one.codec_context.width * one.codec_context.height)


def surveyed(path: Path) -> Survey:
    return _surveyed(path, stamp_of(path))


@lru_cache(64)
def _surveyed(path: Path, _: object) -> Survey:
    failure = extra("av", "video").FFmpegError
    with opened(path) as (file, stream):
        codec, stamps, count, due = stream.codec_context, set(), 0, 0.0
        sizes, is_raw = [(codec.width, codec.height)], has_no_stamps(file)
        # A raw stream's average is FFmpeg's default, and only its codec knows better.
        stated = float((codec.framerate if is_raw else stream.average_rate) or 0)
        for count, packet in enumerate(packets(file, stream), start=1):
            if count <= _TIMED_PACKETS and (stamp := stamp_in(packet, file, stream)) is not None:
                stamps.add(stamp)
            if packet.is_keyframe and count >= due:
                due = _SAMPLE_GROWTH * count
                with suppress(failure):
                    sizes += [(one.width, one.height) for one in codec.decode(packet) + codec.decode(None)]
                codec.flush_buffers()
        start, seconds = (file.start_time or 0) / 1e6, (file.duration or 0) / 1e6
        if file.format.name == "avi":  # FFmpeg shortens a cut-off one's duration to fit
            seconds = float(stream.frames * stream.time_base)
        elif file.format.name in _STATE_THEIR_END and start < seconds:
            seconds -= start
        size = max(sizes, key=lambda one: one[0] * one[1])
        return Survey(_frame_rate(stated, sorted(stamps)), count, size, start, seconds)


def packets(file: Any, stream: Any) -> Iterator[Any]:
    with suppress(extra("av", "video").FFmpegError, OSError):  # reading the frames tells of damage
        yield from (packet for packet in file.demux(stream) if packet.size)


def stamp_in(item: Any, file: Any, stream: Any) -> float | None:
    """A packet's or a frame's. AVI stores no time to show a frame at, and FFmpeg's guess is out of order."""
    ticks = item.dts if item.pts is None or file.format.name == "avi" else item.pts
    return None if ticks is None else float(ticks * stream.time_base)


def has_no_stamps(file: Any) -> bool:
    """FFmpeg makes them up for such a format."""
    return bool(file.format.flags & extra("av", "video").format.Flags.no_timestamps.value)


def is_pictures(file: Any) -> bool:
    return file.format.name in ("image2", "image2pipe", "mpjpeg") or file.format.name.endswith("_pipe")


def _frame_rate(stated: float, stamps: list[float]) -> float:
    """The stated one, unless the first frames' times contradict it."""
    if len(stamps) < 2:
        return stated if 0 < stated < _CLOCK_RATE else USUAL_RATE
    measured = 1 / median(later - earlier for earlier, later in pairwise(stamps))
    return stated if 0.4 < stated / measured < 2.5 else measured  # a packet may be one field of a frame
