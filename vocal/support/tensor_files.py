"""`.pt` files that carry their kind and format version."""

import os
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch

from vocal.support.errors import VocalError
from vocal.support.file_kinds import WEIGHTS, foreign_kind
from vocal.support.files import replacing

_UNREADABLE = (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError)


def save_tensors(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    # Given a path, torch would write the scratch file's name into the archive and change its hash.
    with replacing(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save({"kind": kind, "version": version, **content}, file)
        except RuntimeError as error:  # torch buries a full disk under its failure to close the archive
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def require_replaceable(path: Path, kind: str, *others: str) -> None:
    """Refuse a path that holds anything but a VOCAL file of one of these kinds."""
    if not os.path.lexists(path):
        return
    if path.is_dir():
        raise VocalError(f"{path} is a folder; name a file for the {kind}")
    if not path.is_file() or stated_kind(path) not in (kind, *others):
        raise VocalError(
            f"{path}: not a VOCAL {kind}, so it is not replaced; move it, or choose another name"
        )


def kind_of(path: Path) -> str | None:
    """None unless `save_tensors` wrote it. A damaged archive is refused, and so is what holds no weights."""
    _require_intact(path)
    if not (stated := stated_kind(path)) and (found := foreign_kind(path)) not in (None, WEIGHTS):
        raise VocalError(f"{path}: not a detector's checkpoint, but {found}")
    return stated


def stated_kind(path: Path) -> str | None:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception:  # unpickling foreign bytes can raise anything
        return None
    return content.get("kind") if isinstance(content, dict) and "version" in content else None


def _require_intact(path: Path) -> None:
    """A `.pt` file is a zip archive, whose checksums torch writes but does not read."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    with archive.open(member) as part:
                        while member.CRC and part.read(2**20):  # torch can be told to write none
                            pass
    except (zipfile.BadZipFile, zlib.error, *_UNREADABLE):
        raise VocalError(f"{path}: damaged; copy it or make it again") from None


def load_tensors(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The content that `save_tensors` stored, in that version or an earlier one, on the CPU."""
    if not path.is_file():
        raise VocalError(f"{path}: {'a folder' if path.is_dir() else 'no such file'}; it should be a {kind}")
    _require_intact(path)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except _UNREADABLE:
        content = None
    if not isinstance(content, dict) or (stated := content.pop("kind", None)) is None:
        if other := foreign_kind(path):
            raise VocalError(f"{path}: not a VOCAL {kind}, but {other}")
        raise VocalError(f"{path}: damaged, or not a VOCAL {kind}")
    if stated != kind:
        raise VocalError(f"{path}: not a VOCAL {kind}, but a {stated}")
    if (found := content.pop("version", None)) not in range(1, version + 1):
        raise VocalError(f"{path}: {kind} format {found}, but this VOCAL reads format {version}; upgrade it")
    return content
