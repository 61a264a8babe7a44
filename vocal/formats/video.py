"""Reading a video's frames upright and with their times, and writing such frames, through PyAV."""

import math
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from vocal.formats.clock import Clock
from vocal.formats.photos import PHOTO_SUFFIXES, photo_format
from vocal.formats.video_colours import rgb_picture
from vocal.formats.video_files import is_pictures, opened, packets, stamp_in, surveyed
from vocal.support.errors import VocalError, warn_once
from vocal.support.extras import extra

# They only choose the message for a file that cannot be read, and for a folder without photos.
# fmt: off
VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv",
    ".3gp", ".ogv", ".h264", ".asf", ".mxf", ".vob",
)
# fmt: on
_TICK = Fraction(1, 90_000)
_MISSING_SECONDS = 0.5  # whole files fall short of their stated length by less
_JUMP_SECONDS = 10.0  # as in FFmpeg, a longer step of a broadcast format's clock is no pause
_LONGEST_DRAWN_PAUSE = 3600  # seconds; MP4 cannot hold a frame for some hours


@dataclass(frozen=True)
class Frame:
    number: int  # from 0, counting those that are skipped
    time: float  # seconds since the first frame
    picture: Image.Image
    wall: str | None = None  # when a live one arrived, in ISO 8601 with the zone


def is_video(path: Path) -> bool:
    """By its content, whatever its name."""
    if not path.is_file():
        return False
    still, suffix = photo_format(path), path.suffix.lower()
    # Pillow also knows the start of an MPEG stream, and the first frame of a stream of JPEGs.
    if still not in (None, "MPEG") and (still != "JPEG" or suffix in PHOTO_SUFFIXES):
        return False
    try:
        with opened(path) as (file, stream):
            return not (is_pictures(file) or still == "JPEG") or len([*islice(packets(file, stream), 2)]) > 1
    except VocalError:
        return suffix in VIDEO_SUFFIXES


class Screen:
    """Shows decoded frames as a player does: upright, with square pixels, and all at one size."""

    def __init__(self, name: object, first: Any, stream: Any, size: tuple[int, int]) -> None:
        """`size` is the largest that is known to come."""
        self._name, self._turns = name, _turns(first)
        width, height = self._stored = max((first.width, first.height), size, key=math.prod)
        self._size = round(width * (stream.sample_aspect_ratio or 1)), height
        av = extra("av", "video")
        self._failure, self._converter = av.FFmpegError, av.video.reformatter.VideoReformatter()

    def picture(self, frame: Any) -> Image.Image:
        if frame.width * frame.height > math.prod(self._stored):
            warn_once(
                f"{self._name}: the video grows to {frame.width} x {frame.height}, but is still searched "
                f"at {self._size[0]} x {self._size[1]}, and lines, zones and boxes are in those pixels"
            )
        try:
            picture = rgb_picture(frame, self._size, self._converter)
        except self._failure as error:
            raise VocalError(
                f"{self._name}: cannot convert its {frame.format.name}: {error.strerror}"
            ) from None
        for turn in self._turns:
            picture = picture.transpose(turn)
        return picture


class Video:
    """Open it with `with`. Reading goes on past damage, and `fault` then tells of it."""

    def __init__(self, path: Path) -> None:
        self.path, self._av, self._stack = path, extra("av", "video"), ExitStack()
        self.fault: str | None = None
        self._survey = surveyed(path)
        self.rate, self.count = self._survey.rate, self._survey.count
        self._file, self._stream = self._stack.enter_context(opened(path))
        # Such a format's clock may jump or wrap, and its length is only FFmpeg's guess from that clock.
        self._is_broadcast = bool(self._file.format.flags & self._av.format.Flags.ts_discont.value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def frames(self, every: int = 1) -> Iterator[Frame]:
        """As a player shows them, and all of one size. There is at least one."""
        clock, screen = Clock(), None
        longest = max(_JUMP_SECONDS, 3 / self.rate) if self._is_broadcast else math.inf
        stamped = ((frame, stamp_in(frame, self._file, self._stream)) for frame in self._decoded())
        for number, ((frame, stamp), (_, later)) in enumerate(pairwise(chain(stamped, [(None, None)]))):
            # The last stamp before the clock goes back is not needed, and may be the one that is wrong.
            is_doubtful = stamp is not None and later is not None and later < stamp - _JUMP_SECONDS
            time = clock.tick(None if is_doubtful else stamp, 1 / self.rate, longest)
            screen = screen or Screen(self.path, frame, self._stream, self._survey.size)
            if clock.jumps:
                warn_once(f"{self.path}: the video's clock jumps ahead, which is taken for no pause")
            if number % every == 0:
                yield Frame(number, time, screen.picture(frame))
        if not screen:
            raise VocalError(f"{self.path}: the video has no picture that can be decoded")

    def _decoded(self) -> Iterator[Any]:
        end, start, stated = 0.0, self._survey.start, self._survey.seconds
        try:
            for packet in self._file.demux():  # sound too, which may outlast the picture
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base) - start)
                if packet.stream is self._stream and packet.size:
                    yield from self._decode(packet, end)
        except (self._av.FFmpegError, OSError):
            self._damaged(end)
        yield from self._decode(None, end)
        if not self._is_broadcast and end < stated - max(_MISSING_SECONDS, 2 / self.rate):
            self.fault = f"{self.path}: the video is cut off at {end:.1f} of {stated:.1f} s"

    def _decode(self, packet: Any, time: float) -> list[Any]:
        try:
            frames = self._stream.decode(packet)
        except self._av.FFmpegError:
            frames = None
        if frames is None or (packet is not None and packet.is_corrupt) or any(f.is_corrupt for f in frames):
            self._damaged(time)
        return frames or []

    def _damaged(self, time: float) -> None:
        self.fault = self.fault or f"{self.path}: the video is damaged or cut off near {time:.1f} s"


def _turns(frame: Any) -> list[Image.Transpose]:
    """The display matrix shows (x, y) at (a x + c y, b x + d y). `frame.rotation` would miss a mirror."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    sideways = abs(b) > abs(a)
    across, down = (c, b) if sideways else (a, d)
    steps = {"TRANSPOSE": sideways, "FLIP_LEFT_RIGHT": across < 0, "FLIP_TOP_BOTTOM": down < 0}
    return [Image.Transpose[name] for name, needed in steps.items() if needed]


class VideoWriter:
    """H.264 in MP4, which every player takes."""

    def __init__(self, file: Any, rate: float) -> None:
        self._av, self._file, self._tick, self._skipped = extra("av", "video"), file, -1, 0.0
        # One thread, since the networks need the other cores; and no frame is held back.
        options = {"preset": "superfast", "tune": "zerolatency", "crf": "23", "colorspace": "smpte170m"}
        self._stream = file.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        self._codec, self._converter = (
            self._stream.codec_context,
            self._av.video.reformatter.VideoReformatter(),
        )
        self._codec.pix_fmt, self._codec.time_base, self._codec.thread_count = "yuv420p", _TICK, 1

    def write(self, picture: Image.Image, time: float) -> None:
        width, height = (side + side % 2 for side in picture.size)  # the format has no odd sizes
        if self._tick < 0:
            self._codec.width, self._codec.height = width, height
        pixels = np.asarray(
            picture if picture.size == (width, height) else picture.crop((0, 0, width, height))
        )
        frame = self._av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
        frame = self._converter.reformat(frame, format="yuv420p", threads=1)
        self._skipped = max(self._skipped, time - float(self._tick * _TICK) - _LONGEST_DRAWN_PAUSE)
        self._tick = max(self._tick + 1, round((time - self._skipped) / _TICK))
        frame.pts, frame.time_base = self._tick, _TICK
        self._file.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self._file.mux(self._stream.encode())


@contextmanager
def video_writer(path: Path, rate: float, growing: bool = False) -> Iterator[VideoWriter]:
    """A `growing` file plays up to its last second, however the writing ends."""
    av = extra("av", "video")
    fragments = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000", "flush_packets": "1"}
    try:
        with av.open(
            str(path.absolute()), "w", "mp4", container_options=fragments if growing else {}
        ) as file:
            yield (writer := VideoWriter(file, rate))
            writer.flush()
    except av.FFmpegError as error:
        raise OSError(error.strerror) from None
