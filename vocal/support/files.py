"""Reading users' text files, and writing outputs atomically."""

import io
import json
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl
import webencodings

from vocal.support.errors import VocalError

T = TypeVar("T")

MAX_TEXT_BYTES, MAX_JSON_BYTES = 5 * 10**6, 3 * 10**9
_SCRATCH, _SCRATCH_LETTERS = re.compile(r"\.(.+)\.[0-9a-f]+\.partial"), 50


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if path.stat().st_size > max_bytes:
            raise VocalError(f"{path}: larger than the limit of {max_bytes // 10**6:,} MB")
        return path.read_bytes()
    except OSError as error:
        raise VocalError(f"{path}: {error.strerror}") from None


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, or what a byte order mark says."""
    try:
        return webencodings.decode(read_bytes(path, max_bytes), "utf-8", "strict")[0]
    except UnicodeDecodeError as error:
        raise VocalError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_json(path: Path, shape: type[T]) -> T:
    """Parse a JSON file and check it against a type. Numbers may be quoted."""
    try:
        return msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=shape, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise VocalError(f"{path}: {error}") from None


def scratch_path(path: Path) -> Path:
    """A hidden name beside `path`, which no other thread or process gets."""
    return path.with_name(f".{path.name[:_SCRATCH_LETTERS]}.{secrets.token_hex(6)}.partial")


def scratch_owner(name: str) -> str | None:
    """The start of the name that a scratch name was made for."""
    return found[1] if (found := _SCRATCH.fullmatch(name)) else None


def remove_scratch(paths: Iterable[Path]) -> None:
    """Remove what killed writers of these files have left."""
    wanted = {(path.parent, path.name[:_SCRATCH_LETTERS]) for path in paths}
    for folder in {folder for folder, _ in wanted}:
        with suppress(OSError):
            for file in folder.iterdir():
                if (folder, scratch_owner(file.name)) in wanted:
                    file.unlink()


@contextmanager
def reporting(path: Path, action: str = "write") -> Iterator[None]:
    """An `OSError` becomes one line. It names the file that failed, or else `path`."""
    try:
        yield
    except OSError as error:
        raise VocalError(f"{error.filename or path}: cannot {action} it: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    if path.name in ("", ".."):
        raise VocalError(f"{path} is a folder, not a file")
    scratch = scratch_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise VocalError(f"{path}: cannot write it: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In name order, with any letter case of the suffixes. Hidden files and folders are passed over."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link that leads back
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [Path(parent, name) for name in names if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(found)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def parquet_bytes(table: pl.DataFrame) -> bytes:
    table.rechunk().write_parquet(content := io.BytesIO())
    return content.getvalue()


def write_table(path: Path, table: pl.DataFrame) -> None:
    write_bytes(path, parquet_bytes(table))  # Polars would report a full disk as an error of its own


def stamp_of(path: str | os.PathLike[str]) -> tuple[str, int, int] | None:
    """Changes when the file does. None if it is not there."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return str(Path(path).absolute()), status.st_size, status.st_mtime_ns
