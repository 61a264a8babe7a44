"""Fetching the parts of an HLS stream, since FFmpeg does not hand its certificate settings on to them."""

import errno
import io
import re
from collections.abc import Mapping
from urllib.parse import urljoin

import requests

from vocal.support.extras import extra

UNTRUSTED = "no trusted connection; for a camera's own certificate, name its file in SSL_CERT_FILE"
_LINK = re.compile(r'(?m)^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+')


class PlaylistReader(requests.Session):
    """`options` are FFmpeg's, with the trusted certificates as `ca_file`."""

    def __init__(self, options: Mapping[str, str], seconds: float) -> None:
        super().__init__()
        self._options, self._seconds = dict(options), seconds

    def part(self, address: str, _: int, asked: Mapping[str, str]) -> io.BytesIO:
        """As PyAV's `io_open`. An error has the cause, and not the address."""
        if address.startswith("crypto"):  # FFmpeg decrypts it, with the key that is among the options
            options = {**asked, **self._options}
            with extra("av", "video").open(
                address, format="data", container_options=options, timeout=self._seconds
            ) as file:
                return io.BytesIO(b"".join(map(bytes, file.demux())))
        span = (
            {"Range": f"bytes={asked['offset']}-{int(asked['end_offset']) - 1}"} if "offset" in asked else {}
        )
        try:
            reply = self.get(address, headers=span, timeout=self._seconds, verify=self._options["ca_file"])
        except requests.RequestException as error:
            is_untrusted = isinstance(error, requests.exceptions.SSLError)
            raise OSError(errno.EIO, UNTRUSTED if is_untrusted else "the server cannot be reached") from None
        if not reply.ok:
            raise OSError(errno.EIO, f"Server returned {reply.status_code}")
        if reply.history and reply.content.startswith(b"#EXTM3U"):  # FFmpeg does not learn of the redirect
            text = reply.content.decode(errors="replace")
            return io.BytesIO(_LINK.sub(lambda link: urljoin(reply.url, link[0]), text).encode())
        return io.BytesIO(reply.content)
