"""Training that goes on after a kill."""

import hashlib
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import polars as pl
from torch import nn

from vocal.support.cache import cache_folder, digest
from vocal.support.errors import VocalError, warn, warn_once
from vocal.support.files import remove_scratch
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "training checkpoint", 1


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def checkpoint_path(*inputs: object) -> Path:
    """A place outside DVC's outputs, named after everything that the training depends on.

    Files, tables and networks count by their content, and packages by their source.
    """
    return cache_folder() / "checkpoints" / f"{digest(*map(_content, inputs))[:32]}.pt"


def _content(part: object) -> object:
    if isinstance(part, Path):
        with part.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if isinstance(part, pl.DataFrame):
        return part.hash_rows().to_numpy().tobytes()
    if isinstance(part, nn.Module):
        return [digest(value.cpu().numpy().tobytes()) for value in part.state_dict().values()]
    if isinstance(part, ModuleType):
        return [_content(file) for file in sorted(Path(part.__path__[0]).glob("*.py"))]
    return part


class Resumable:
    """Restores `parts`, `step` and `history` from `path` if it exists. Without a path it stores nothing."""

    def __init__(
        self, path: Path | None, parts: Mapping[str, Stateful], save_seconds: float = 300, writes: bool = True
    ) -> None:
        self._path, self._parts, self._save_seconds = path if writes else None, parts, save_seconds
        self._saved_at = time.monotonic()
        self.step = 0
        self.history: list[dict[str, float]] = []
        if path and (content := _stored(path)):
            self.restore(content)
        if self._path:
            remove_scratch([self._path])
            if self.step:
                print(f"Resuming at step {self.step} from {path}", flush=True)

    def state(self, step: int) -> dict[str, Any]:
        states = {name: part.state_dict() for name, part in self._parts.items()}
        return {"step": step, "history": self.history, **states}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self.step, self.history = state["step"], state["history"]

    def reached(self, step: int) -> None:
        """Save, if the last save was long enough ago."""
        if time.monotonic() - self._saved_at >= self._save_seconds:
            self.save(step)

    def save(self, step: int) -> None:
        if self._path:
            try:
                save_tensors(self._path, _KIND, _VERSION, self.state(step))
            except VocalError as error:
                warn_once(f"{error}; training goes on without a checkpoint")
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()


def _stored(path: Path) -> dict[str, Any] | None:
    try:
        return load_tensors(path, _KIND, _VERSION) if path.exists() else None
    except (VocalError, OSError):
        warn(f"{path} is damaged or cannot be read; training starts from the beginning")
        return None
