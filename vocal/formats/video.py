"""Reading a video's frames upright and with their times, and writing such frames, through PyAV."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import Any, Self

from PIL import Image

from vocal.formats.photos import PHOTO_SUFFIXES, photo_format
from vocal.formats.video_colours import rgb_picture
from vocal.support.errors import VocalError
from vocal.support.extras import extra

# They only choose the message for a file that cannot be read, and for a folder without photos.
# fmt: off
VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv",
    ".3gp", ".ogv", ".h264", ".asf", ".mxf", ".vob",
)
# fmt: on
_TICK = Fraction(1, 90_000)
USUAL_RATE = 25  # FFmpeg's, for a stream that states none
_CLOCK_RATE = 1000  # from here up, a rate is taken for that of the clock unless the frames' times bear it out
_TIMED_PACKETS = 50
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg plays text files as a terminal would show them
_MISSING_SECONDS = 0.5  # whole files fall short of their stated length by less


@dataclass(frozen=True)
class Frame:
    number: int  # from 0, counting those that are skipped
    time: float  # seconds since the first frame
    picture: Image.Image
    wall: str | None = None  # when a live one arrived, in ISO 8601 with the zone


@dataclass(frozen=True)
class Timed:
    """A frame as it was decoded, with how the first one is shown."""

    number: int
    time: float
    frame: Any
    size: tuple[int, int]
    turns: list[Image.Transpose]


def is_video(path: Path) -> bool:
    """By its content, whatever its name."""
    if not path.is_file():
        return False
    still, suffix = photo_format(path), path.suffix.lower()
    # Pillow also knows the start of an MPEG stream, and the first frame of a stream of JPEGs.
    if still not in (None, "MPEG") and (still != "JPEG" or suffix in PHOTO_SUFFIXES):
        return False
    try:
        with _opened(path) as (file, stream):
            is_picture = file.format.name == "image2" or file.format.name.endswith("_pipe")
            return not (is_picture or still == "JPEG") or len(_first_stamps(file, stream, 2)) > 1
    except VocalError:
        return suffix in VIDEO_SUFFIXES


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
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
        streams = [
            one
            for one in file.streams.video
            if one.codec_context
            and one.codec_context.name not in _TEXT_CODECS
            and av.stream.Disposition.attached_pic not in one.disposition
        ]
        if not streams:
            raise VocalError(f"{path}: the video has no picture that can be decoded")
        yield file, max(streams, key=lambda one: one.codec_context.width * one.codec_context.height)


def _first_stamps(file: Any, stream: Any, count: int) -> list[int | None]:
    stamps = []
    with suppress(extra("av", "video").FFmpegError, OSError):  # reading the frames tells of damage
        for packet in islice((packet for packet in file.demux(stream) if packet.size), count):
            stamps.append(packet.dts if packet.pts is None or file.format.name == "avi" else packet.pts)
    return stamps


def _frame_rate(file: Any, stream: Any) -> float:
    """The stated one, unless the first frames' times contradict it. It reads from the file."""
    is_raw = file.format.flags & extra("av", "video").format.Flags.no_timestamps.value
    # A raw stream's average is FFmpeg's default, and only its codec knows better.
    stated = float((stream.codec_context.framerate if is_raw else stream.average_rate) or 0)
    stamps = sorted({stamp for stamp in _first_stamps(file, stream, _TIMED_PACKETS) if stamp is not None})
    if len(stamps) < 2:
        return stated if 0 < stated < _CLOCK_RATE else USUAL_RATE
    measured = 1 / float(median(later - earlier for earlier, later in pairwise(stamps)) * stream.time_base)
    return stated if 0.4 < stated / measured < 2.5 else measured  # a packet may be one field of a frame


class Video:
    """Open it with `with`. Reading goes on past damage, and `fault` then tells of it."""

    def __init__(self, path: Path) -> None:
        self.path, self._av, self._stack = path, extra("av", "video"), ExitStack()
        self.fault: str | None = None
        with _opened(path) as (file, stream):
            self.rate = _frame_rate(file, stream)
        self._file, self._stream = self._stack.enter_context(_opened(path))
        self.seconds = (self._file.duration or 0) / self._av.time_base
        if self._file.format.name == "avi":  # FFmpeg shortens a cut-off one's duration to fit
            self.seconds = float(self._stream.frames * self._stream.time_base)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def frames(self, every: int = 1) -> Iterator[Frame]:
        """As a player shows them, and all of the first one's size. There is at least one."""
        return map(self._shown, self._timed(every))

    def _timed(self, every: int) -> Iterator[Timed]:
        number, start, time = -1, 0.0, 0.0
        for number, frame in enumerate(self._decoded()):
            stamp = self._stamp(frame)
            if number == 0:
                start, turns = stamp or 0.0, _turns(frame)
                size = round(frame.width * (self._stream.sample_aspect_ratio or 1)), frame.height
            elif stamp is not None and stamp - start > time:
                time = stamp - start
            else:  # the stream has no clock, or starts it again where two recordings were joined
                time += 1 / self.rate
                start = start if stamp is None else stamp - time
            if number % every == 0:
                yield Timed(number, round(time, 6), frame, size, turns)
        if number < 0:
            raise VocalError(f"{self.path}: the video has no picture that can be decoded")

    def _shown(self, timed: Timed) -> Frame:
        try:
            picture = rgb_picture(timed.frame, timed.size)
        except self._av.FFmpegError as error:
            raise VocalError(
                f"{self.path}: cannot convert its {timed.frame.format.name}: {error.strerror}"
            ) from None
        for turn in timed.turns:
            picture = picture.transpose(turn)
        return Frame(timed.number, timed.time, picture)

    def _stamp(self, frame: Any) -> float | None:
        """AVI stores no time to show a frame at, and FFmpeg's guess is out of order."""
        ticks = frame.dts if frame.pts is None or self._file.format.name == "avi" else frame.pts
        return None if ticks is None else float(ticks * self._stream.time_base)

    def _decoded(self) -> Iterator[Any]:
        end = 0.0
        try:
            for packet in self._file.demux():  # sound too, which may outlast the picture
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream is self._stream and packet.size:
                    yield from self._decode(packet, end)
        except (self._av.FFmpegError, OSError):
            self._damaged(end)
        yield from self._decode(None, end)
        if end < self.seconds - max(_MISSING_SECONDS, 2 / self.rate):
            self.fault = f"{self.path}: the video is cut off at {end:.1f} of {self.seconds:.1f} s"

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
        self._av, self._file, self._tick = extra("av", "video"), file, -1
        options = {"preset": "veryfast", "crf": "20", "bf": "0", "colorspace": "smpte170m"}
        self._stream = file.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        self._codec = self._stream.codec_context
        self._codec.pix_fmt, self._codec.time_base = "yuv420p", _TICK

    def write(self, picture: Image.Image, time: float) -> None:
        size = [side + side % 2 for side in picture.size]  # the format has no odd sizes
        if self._tick < 0:
            self._codec.width, self._codec.height = size
        frame = self._av.VideoFrame.from_image(picture.crop((0, 0, size[0], size[1])))
        self._tick = max(self._tick + 1, round(time / _TICK))
        frame.pts, frame.time_base = self._tick, _TICK
        self._file.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self._file.mux(self._stream.encode())


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[VideoWriter]:
    av = extra("av", "video")
    try:
        with av.open(str(path.absolute()), "w", format="mp4") as file:
            yield (writer := VideoWriter(file, rate))
            writer.flush()
    except av.FFmpegError as error:
        raise OSError(error.strerror) from None
