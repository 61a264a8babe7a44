"""Reading a live source: the newest frame when one is wanted, and again after the connection is lost."""

import errno
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from vocal.formats.clock import LiveClock, wall_time
from vocal.formats.live_source import SILENCE_SECONDS, LiveSource
from vocal.formats.video import Frame, Screen
from vocal.formats.video_files import USUAL_RATE, has_no_stamps, is_pictures, largest_stream, stamp_in
from vocal.support.errors import VocalError, warn
from vocal.support.extras import extra

__all__ = ["Gap", "LiveSource", "LiveVideo", "Position"]

_POLL_SECONDS, _HEAD_START, _FASTEST_RATE = 0.05, 0.2, 240
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 15.0
_SOUND_SECONDS = 1.0  # of video from a connection, after which the waits start anew
_PAUSE_SECONDS, _PAUSE_FRAMES = 2.0, 4  # the longer of these without a frame is a pause
# Frames that came in a burst are given a little faster than they were filmed, so that no delay can grow.
_CATCH_UP, _UNSTAMPED_CATCH_UP = 1.25, 2.5


@dataclass(frozen=True)
class Position:
    """A frame's place in a run."""

    number: int
    time: float
    wall: str

    def later(self) -> "Position":
        """Now, by the wall clock, which is the only one that two processes share."""
        passed = datetime.fromisoformat(now := wall_time()) - datetime.fromisoformat(self.wall)
        return Position(self.number, round(self.time + max(passed.total_seconds(), 1e-3), 6), now)


@dataclass(frozen=True)
class Gap:
    start: Position
    end: Position
    cause: str


class LiveVideo:
    """A thread reads on while a frame is searched. A frame is dropped only once a later one is due.

    It goes on `after` an earlier run's last frame, and then also waits for a source that is not there yet.
    """

    def __init__(self, source: LiveSource, stop: threading.Event, after: Position | None = None) -> None:
        self._source, self._stop, self._changed = source, stop, threading.Condition()
        self.rate, self.dropped = float(USUAL_RATE), 0
        self.fault: str | None = None  # of a source that ends; the others have gaps
        self.is_recording = False  # a whole video behind a URL
        self.gaps: deque[Gap] = deque()  # a caller may take them
        self._av, self._last, self._step = extra("av", "video"), after, 0.0
        self._cause = "the run was stopped" if after else None  # of the gap that is open
        self._origin = time.monotonic() - after.later().time if after else None  # of the frames' times
        self._screen: Screen | None = None
        self._newest: tuple[Position, Any] | None = None
        self._error: BaseException | None = None
        self._reader: threading.Thread | None = None
        self._ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    @property
    def is_over(self) -> bool:
        return self._stop.is_set() or (self._ended and not self._newest and not self._error)

    def open_gap(self) -> Gap | None:
        """Up to now."""
        return Gap(self._last, self._last.later(), self._cause) if self._cause and self._last else None

    def frames(self, every: int = 1, until_pause: bool = False) -> Iterator[Frame]:
        """Until it is over. After a pause, call it again."""
        if not self._reader:
            self._reader = threading.Thread(target=self._read, args=(every,), daemon=True)
            self._reader.start()
        since = time.monotonic()
        while not self.is_over:
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._ended, _POLL_SECONDS)
                newest, self._newest = self._newest, None
                self._changed.notify()
            if newest and self._screen:
                place, frame = newest
                yield Frame(place.number, place.time, self._screen.picture(frame), place.wall)
                since = time.monotonic()
            elif self._error:
                raise self._error
            elif until_pause and time.monotonic() - since > max(_PAUSE_SECONDS, _PAUSE_FRAMES * self._step):
                return

    def _read(self, every: int) -> None:
        wait = _FIRST_WAIT
        try:
            while not self._stop.is_set():
                try:
                    with ExitStack() as stack:
                        seconds, cause = self._play(self._source.opened(stack), every)
                except VocalError as error:
                    if not self._last or self._source.is_pipe:
                        raise
                    seconds, cause = 0.0, str(error).rpartition(": ")[2]
                if self._source.is_pipe or self.is_recording or self._stop.is_set():
                    break
                wait = _FIRST_WAIT if seconds > _SOUND_SECONDS else wait
                self._cause = self._cause or cause
                with suppress(OSError):  # nobody may be listening
                    warn(f"{self._source.name}: {cause}; connecting again in {wait:g} s")
                self._stop.wait(wait)
                wait = min(2 * wait, _LONGEST_WAIT)
        except Exception as error:  # `frames` raises it
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()

    def _play(self, file: Any, every: int) -> tuple[float, str]:
        """One connection. It returns how many seconds of video it gave, and why it ended."""
        stream = largest_stream(file, self._source.name)
        for other in (one for one in file.streams if one is not stream):
            other.discard = self._av.stream.Discard.all  # HLS then downloads no other rendition
        stated, size = (
            float(stream.guessed_rate or 0),
            (stream.codec_context.width, stream.codec_context.height),
        )
        self.rate = stated if 0 < stated <= _FASTEST_RATE else self.rate
        self.is_recording = not self._last and not self._source.is_pipe and _has_an_end(file)
        is_stamped = not has_no_stamps(file) and not is_pictures(file)
        clock, start, due, asked = None, 0.0, 0.0, time.monotonic()
        try:
            for frame in self._decoded(file, stream):
                now, last = time.monotonic(), self._last
                if not clock:
                    due = now + _HEAD_START  # so that the next frame does not push the first one out
                    start = max(now - self._origin, last.time + 1e-3) if last and self._origin else 0.0
                    clock = LiveClock(start, self.rate, self._source.is_pipe or self.is_recording)
                    self._screen, last = self._screen or Screen(self._source.name, frame, stream, size), None
                moment = clock.tick(stamp_in(frame, file, stream) if is_stamped else None, now, now - asked)
                step, self._origin = moment - last.time if last else 0.0, now - moment
                due = max(
                    due + step / (_CATCH_UP if is_stamped else _UNSTAMPED_CATCH_UP), now - _POLL_SECONDS
                )
                self._step = (self._step + min(step, SILENCE_SECONDS) * every) / 2
                self._offer(frame, moment, every, due)
                if self._stop.is_set():
                    break
                asked = time.monotonic()
            cause, is_silent = "the stream ended", time.monotonic() - asked > SILENCE_SECONDS / 2
        except (self._av.FFmpegError, OSError) as error:
            cause = "the stream ended" if error.errno == errno.EIO else error.strerror or "the stream broke"
            is_silent = isinstance(error, self._av.error.ExitError | TimeoutError)
            self._damaged()
        if is_silent:
            cause = f"no picture for {SILENCE_SECONDS:g} s"
        if not clock or not self._last:
            raise VocalError(f"{self._source.name}: the video has no picture that can be decoded")
        return self._last.time - start, cause

    def _offer(self, frame: Any, moment: float, every: int, due: float) -> None:
        place = Position(self._last.number + 1 if self._last else 0, moment, wall_time())
        if self._cause and self._last:
            self.gaps.append(Gap(self._last, place, self._cause))
        self._last, self._cause = place, None
        if place.number % every == 0:
            with self._changed:
                self._changed.wait_for(lambda: not self._newest, due - time.monotonic())
                self.dropped += self._newest is not None
                self._newest = place, frame
                self._changed.notify()

    def _decoded(self, file: Any, stream: Any) -> Iterator[Any]:
        pictured = time.monotonic()
        for packet in self._packets(file):
            if packet is not None and packet.stream is stream:
                try:
                    frames = stream.decode(packet)
                except self._av.FFmpegError:
                    frames = None
                if frames is None or packet.is_corrupt or any(one.is_corrupt for one in frames):
                    self._damaged()
                yield from frames or ()
                pictured = time.monotonic() if frames else pictured
            if not self._source.is_pipe and time.monotonic() - pictured > SILENCE_SECONDS:
                return

    def _packets(self, file: Any) -> Iterator[Any]:
        """None while a camera has no frame yet."""
        while not self._stop.is_set():
            try:
                yield from file.demux()
                return
            except BlockingIOError:
                time.sleep(_POLL_SECONDS / 10)
                yield None

    def _damaged(self) -> None:
        if self._last and (self._source.is_pipe or self.is_recording):
            place = f"near {self._last.time:.1f} s"
            self.fault = self.fault or f"{self._source.name}: the video is damaged or cut off {place}"


def _has_an_end(file: Any) -> bool:
    """A live playlist has a size too, and some cameras state a huge one."""
    is_file = 0 < (file.size or 0) < 2**30 and file.format.name not in ("hls", "dash", "mpjpeg", "sdp")
    return is_file or bool(file.duration)
