"""Video that comes as it is filmed: standard input, a pipe, a camera or a stream's URL."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from vocal.formats.video import USUAL_RATE, Frame, Timed, Video
from vocal.support.addresses import user_and_host
from vocal.support.errors import VocalError
from vocal.support.extras import extra

_URL = re.compile(r"(rtsps?|rtmps?|https?|srt|udp|tcp|rtp)://", re.IGNORECASE)
_PROTOCOLS = "rtsp,rtsps,rtmp,rtmps,http,https,srt,udp,tcp,rtp,tls,crypto"  # so that a playlist names no file
_PASSWORD = "VOCAL_STREAM_PASSWORD"
_SILENCE_SECONDS, _POLL_SECONDS, _FASTEST_RATE = 20.0, 0.05, 240


@dataclass(frozen=True)
class LiveSource:
    name: str  # for files and messages: it has no password, and no query, which may hold one
    address: str = field(repr=False)
    camera: str | None = None  # FFmpeg's format

    @classmethod
    def of(cls, text: str) -> "LiveSource | None":
        """None for a file or a folder."""
        if text == "-":
            return cls("stdin", text)
        if _URL.match(text):
            return cls._of_url(text)
        if "://" in text and not os.path.lexists(text):
            raise VocalError(f"{text}: not a kind of address that is read")
        if found := re.fullmatch(r"(?:camera:|/dev/video)(\d+)", text):
            if sys.platform == "darwin":
                return cls(f"camera-{found[1]}", found[1], "avfoundation")
            return cls(f"camera-{found[1]}", f"/dev/video{found[1]}", "v4l2")
        return cls(Path(text).name, text) if Path(text).is_fifo() else None

    @classmethod
    def _of_url(cls, text: str) -> "LiveSource":
        scheme, _, rest = text.partition("://")
        user, host, _ = user_and_host(rest)
        if user and ":" not in user and (password := os.environ.get(_PASSWORD)):
            text = f"{scheme}://{user}:{quote(password, safe='')}{rest.removeprefix(user)}"
        name = f"{scheme}-{host.strip('[]') or 'stream'}".lower()  # some services have their key in the path
        return cls(re.sub(r"[^\w.-]", "_", name), text)

    def opened(self, stack: ExitStack) -> Any:
        av = extra("av", "video")
        if self.camera:
            return stack.enter_context(av.open(self.address, format=self.camera))
        if _URL.match(self.address):
            options = {"protocol_whitelist": _PROTOCOLS}
            if self.name.startswith("rtsp"):
                options["rtsp_transport"] = "tcp"  # UDP loses packets while the networks hold the processor
            return stack.enter_context(
                av.open(self.address, container_options=options, timeout=_SILENCE_SECONDS)
            )
        # Unbuffered, or Python could not exit while a thread waits for it.
        pipe = stack.enter_context(open(0 if self.address == "-" else self.address, "rb", buffering=0))  # noqa: PTH123, SIM115
        return stack.enter_context(av.open(pipe, container_options={"protocol_whitelist": "none"}))


class LiveVideo(Video):
    """A thread reads on while a frame is searched. A frame is dropped only once a later one is due."""

    def __init__(self, source: LiveSource, stop: threading.Event) -> None:
        self.path, self._av, self._stack = Path(source.name), extra("av", "video"), ExitStack()
        self.fault, self.seconds, self.rate, self.dropped = None, 0.0, float(USUAL_RATE), 0
        self._source, self._stop, self._changed = source, stop, threading.Condition()
        self._newest: Timed | None = None
        self._error: BaseException | None = None
        self._ended = False

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def frames(self, every: int = 1) -> Iterator[Frame]:
        """Until the source ends, or `stop` is set."""
        threading.Thread(target=self._read, args=(every,), daemon=True).start()
        while not self._stop.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._ended, _POLL_SECONDS)
                newest, self._newest, ended = self._newest, None, self._ended
                self._changed.notify()
            if newest:
                yield self._shown(newest)
            elif self._error:
                raise self._error
            elif ended:
                return

    def _read(self, every: int) -> None:
        try:
            with ExitStack() as stack:
                self._open(stack)
                started = None
                for timed in self._timed(every):
                    started = started or time.monotonic()
                    with self._changed:
                        self._changed.wait_for(
                            lambda: not self._newest, started + timed.time - time.monotonic()
                        )
                        self.dropped += self._newest is not None
                        self._newest = timed
                        self._changed.notify()
                    if self._stop.is_set():
                        break
        except Exception as error:  # `frames` raises it
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()

    def _open(self, stack: ExitStack) -> None:
        try:
            self._file = self._source.opened(stack)
        except (self._av.FFmpegError, OSError, ValueError) as error:
            # The error's own text has the address.
            cause = getattr(error, "strerror", None) or "this system cannot open such a source"
            raise VocalError(f"{self.path}: cannot read the video: {cause}") from None
        if not self._file.streams.video:
            raise VocalError(f"{self.path}: the video has no picture that can be decoded")
        self._stream = self._file.streams.video[0]
        stated = float(self._stream.guessed_rate or 0)
        self.rate = stated if 0 < stated <= _FASTEST_RATE else self.rate
