"""Resumable downloads, and where downloaded datasets live."""

import os
import re
from pathlib import Path

import requests

from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError
from vocal.support.progress import progress

_CHUNK_BYTES = 2**20


def data_folder() -> Path:
    return Path(os.environ.get("VOCAL_DATA") or cache_folder() / "datasets").expanduser()


def resolve_folder(folder: Path) -> Path:
    """Expand a leading `$VOCAL_DATA`, which lets one `params.yaml` serve every machine."""
    return (
        data_folder().joinpath(*folder.parts[1:])
        if folder.parts[:1] == ("$VOCAL_DATA",)
        else folder.expanduser()
    )


def download(url: str, target: Path) -> Path:
    """Fetch `url` unless `target` exists. An interrupted download goes on from where it stopped."""
    if target.exists():
        return target
    partial = target.with_name(target.name + ".partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _fetch(url, partial)
    except OSError as error:  # includes every error of `requests`
        cause = re.sub(r" with url: \S+", "", str(error))  # its path and query, which may hold a key
        raise VocalError(f"cannot download {url} to {target}: {cause}. Run again to resume") from None
    partial.replace(target)
    return target


def _fetch(url: str, partial: Path) -> None:
    held = partial.stat().st_size if partial.exists() else 0
    headers = {"Range": f"bytes={held}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=60) as reply:
        if reply.status_code == requests.codes.range_not_satisfiable and held:
            if reply.headers.get("Content-Range") != f"bytes */{held}":  # longer than the server's file
                partial.unlink()
                _fetch(url, partial)
            return
        reply.raise_for_status()
        count = int(reply.headers.get("Content-Length", 0)) // _CHUNK_BYTES
        chunks = reply.iter_content(_CHUNK_BYTES)
        with partial.open("ab" if reply.status_code == requests.codes.partial_content else "wb") as file:
            file.writelines(progress(chunks, f"{partial.stem} (MB)", count + 1) if count > 10 else chunks)
