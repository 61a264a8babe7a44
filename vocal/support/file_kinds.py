"""Telling what a file is that was given in place of a bank or a checkpoint."""

import mimetypes
import re
import zipfile
from contextlib import suppress
from pathlib import Path

WEIGHTS, ONNX = "another program's weights", "an ONNX model"

_STARTS = {
    rb"\Z": "an empty file",
    rb"version https://git-lfs": "a Git LFS pointer, which `git lfs pull` replaces",
    rb"(?i)\s*<(!doctype )?html": "a web page",
    rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a]": ONNX,
    rb"(?s)\x80[\x02-\x05]|.{4}\0{4}\{": WEIGHTS,  # a pickle, and safetensors
    rb"\xff\xd8\xff|\x89PNG": "a picture",
    rb"[^\0-\x08\x0e-\x1f]+\Z": "a text file",
}
_BY_SUFFIX = {"image": "a picture", "video": "a video", "text": "a text file"}


def foreign_kind(path: Path) -> str | None:
    """For a file that `save_tensors` did not write. None if it could be a damaged one that it did."""
    with suppress(OSError, zipfile.BadZipFile):
        with path.open("rb") as file:
            start = file.read(512)
        if start.startswith(b"PK") or zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return WEIGHTS if any(n.endswith("data.pkl") for n in archive.namelist()) else "a ZIP file"
        found = next((kind for pattern, kind in _STARTS.items() if re.match(pattern, start)), None)
        return found or _BY_SUFFIX.get((mimetypes.guess_type(path.name)[0] or "").partition("/")[0])
    return None
