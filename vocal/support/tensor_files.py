"""`.pt` files that carry their kind and format version."""

import pickle
from pathlib import Path
from typing import Any

import torch

from vocal.support.errors import VocalError
from vocal.support.files import replacing

_UNREADABLE = (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError)


def save_tensors(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    # Given a path, torch would write the scratch file's name into the archive and change its hash.
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save({"kind": kind, "version": version, **content}, file)


def kind_of(path: Path) -> str | None:
    """None unless `save_tensors` wrote it. Mapped into memory, the tensors themselves are not read."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except _UNREADABLE:
        return None
    return content.get("kind") if isinstance(content, dict) and "version" in content else None


def load_tensors(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The content that `save_tensors` stored, on the CPU."""
    if not path.is_file():
        raise VocalError(f"{path}: no such file; it should be a {kind}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except _UNREADABLE:
        raise VocalError(f"{path}: damaged, or not a VOCAL {kind}") from None
    if not isinstance(content, dict) or content.pop("kind", None) != kind:
        raise VocalError(f"{path}: not a VOCAL {kind}")
    if (found := content.pop("version", None)) != version:
        raise VocalError(f"{path}: {kind} format {found}, but this VOCAL reads format {version}; upgrade it")
    return content
