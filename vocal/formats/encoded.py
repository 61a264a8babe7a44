"""A photo's file that is given in memory: as bytes, or as a binary file object."""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from vocal.support.errors import VocalError


@dataclass(frozen=True)
class Encoded:
    """It stands in for a path, so that the same code reads both."""

    content: bytes = field(repr=False)

    def __str__(self) -> str:
        return "the given bytes"


File = str | PathLike[str] | Encoded


def is_encoded(source: object) -> bool:
    is_flat = isinstance(source, memoryview) and source.ndim == 1
    return is_flat or isinstance(source, bytes | bytearray) or hasattr(source, "read")


def content_of(source: Any) -> bytes:
    """A copy. A file object is read from its start, as Pillow does, so it serves again and after writing."""
    if not hasattr(source, "read"):
        return bytes(source)
    if isinstance(source, io.TextIOBase):
        raise VocalError('a photo\'s file must be opened in binary mode, "rb"')
    with suppress(AttributeError, OSError, ValueError):  # a pipe or a download cannot go back
        source.seek(0)
    try:
        return bytes(source.read())
    except (OSError, ValueError) as error:
        raise VocalError(f"cannot read the photo's file object: {error}") from None


def openable(file: File) -> Path | io.BytesIO:
    return io.BytesIO(file.content) if isinstance(file, Encoded) else Path(file)


def bytes_in(file: File, count: int = -1) -> bytes:
    source = openable(file)
    with source.open("rb") if isinstance(source, Path) else source as stream:
        return stream.read(count)
