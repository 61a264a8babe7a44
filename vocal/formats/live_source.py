"""Opening video that comes as it is filmed: standard input, a pipe, a camera or a stream's URL."""

import logging
import os
import re
import ssl
import sys
import warnings
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

from vocal.formats.playlists import UNTRUSTED, PlaylistReader
from vocal.support.addresses import user_and_host
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.extras import extra

SILENCE_SECONDS = 20.0  # a source that sends no picture for so long has stalled
_URL = re.compile(r"(rtsps?|rtmps?|https?|udp|tcp|rtp)://", re.IGNORECASE)
_PROTOCOLS = "rtsp,rtsps,rtmp,rtmps,http,https,httpproxy,udp,tcp,rtp,tls,crypto"  # a playlist names no file
_PASSWORD = "VOCAL_STREAM_PASSWORD"
_PROBING = {"fpsprobesize": "0"}  # frames that FFmpeg reads to measure their rate would come late
# AVFoundation takes only a rate that the camera lists, and FFmpeg asks for 29.97 by itself.
_MAC_RATES = "30", "29.97", "25", "60", "24", "20", "15", "10", "5"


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

    @property
    def is_pipe(self) -> bool:
        return not self.camera and not _URL.match(self.address)

    @property
    def key(self) -> str:
        """Tells the cameras of one host apart. It is too short to test a guess at a key in the address."""
        rest = self.address.partition("://")[2] or self.address
        return f"{self.name} {digest(rest.removeprefix(user_and_host(rest)[0]))[:4]}"

    def opened(self, stack: ExitStack) -> Any:
        av = extra("av", "video")
        logging.getLogger("libav").setLevel(logging.CRITICAL + 1)  # its lines may quote the address
        try:
            return stack.enter_context(self._container(av, stack))
        except (av.FFmpegError, OSError, ValueError) as error:
            # The error's own text has the address.
            cause = getattr(error, "strerror", None) or "this system cannot open such a source"
            if isinstance(error, av.error.ExitError | TimeoutError):
                cause = f"no answer in {SILENCE_SECONDS:g} s"
            elif re.match("(http|rtsp|rtmp)s", self.name) and cause == "Input/output error":
                cause = UNTRUSTED
            raise VocalError(f"{self.name}: cannot read the video: {cause}") from None

    def _container(self, av: Any, stack: ExitStack) -> Any:
        for rate in _MAC_RATES if self.camera == "avfoundation" else ():
            with suppress(av.FFmpegError):
                return av.open(self.address, format=self.camera, container_options={"framerate": rate})
        if self.camera:
            return av.open(self.address, format=self.camera)
        if not self.is_pipe:
            return self._stream(av, stack)
        # Unbuffered, or Python could not exit while a thread waits for it.
        pipe = stack.enter_context(open(0 if self.address == "-" else self.address, "rb", buffering=0))  # noqa: PTH123, SIM115
        return av.open(pipe, container_options=_PROBING | {"protocol_whitelist": "none"})

    def _stream(self, av: Any, stack: ExitStack) -> Any:
        scheme, _, rest = self.address.partition("://")
        options = self._network_options(scheme := scheme.lower(), user_and_host(rest)[1])
        connect = partial(av.open, f"{scheme}://{rest}", timeout=SILENCE_SECONDS)
        # Which options a server needs shows only once it has answered. It may redirect to HTTPS.
        warnings.filterwarnings("ignore", "The demuxer did not use these options")
        if not (scheme.startswith("http") and rest.partition("?")[0].endswith(".m3u8")):
            if (file := connect(container_options=options)).format.name != "hls":
                return file
            file.close()
        reader = stack.enter_context(PlaylistReader(options, SILENCE_SECONDS))
        return connect(
            format="hls", container_options=options | {"http_persistent": "0"}, io_open=reader.part
        )

    @staticmethod
    def _network_options(scheme: str, host: str) -> dict[str, str]:
        # PyAV 18 checks no certificate by itself, and 19 looks for them where Debian has none.
        trusted = ssl.get_default_verify_paths().cafile or extra("certifi", "video").where()
        options = _PROBING | {"protocol_whitelist": _PROTOCOLS, "tls_verify": "1", "ca_file": trusted}
        if scheme == "rtsp":
            options["rtsp_flags"] = "prefer_tcp"  # UDP loses packets while the networks hold the processor
        if scheme == "https" and (proxy := getproxies().get("https")) and not proxy_bypass(host):
            options["http_proxy"] = proxy  # FFmpeg reads only the variable for plain HTTP
        return options
