"""Training that goes on after a kill."""

import hashlib
import time
from pathlib import Path
from typing import Any, Protocol

from vocal.support.cache import cache_folder, digest
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "training checkpoint", 1
_SECONDS_BETWEEN_SAVES = 300


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def checkpoint_path(*inputs: object) -> Path:
    """A place outside DVC's outputs, named after all that the training depends on. Files count by content."""
    parts = [_file_digest(part) if isinstance(part, Path) else part for part in inputs]
    return cache_folder() / "checkpoints" / f"{digest(*parts)[:32]}.pt"


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Resumable:
    """Restores `parts`, `step` and `history` from `path` if it exists. Without a path it stores nothing."""

    def __init__(self, path: Path | None, **parts: Stateful) -> None:
        self._path, self._parts = path, parts
        self._saved_at = time.monotonic()
        self.step = 0
        self.history: list[dict[str, float]] = []
        if path and path.exists():
            content = load_tensors(path, _KIND, _VERSION)
            for name, part in parts.items():
                part.load_state_dict(content[name])
            self.step, self.history = content["step"], content["history"]
            print(f"Resuming at step {self.step} from {path}", flush=True)

    def reached(self, step: int) -> None:
        """Save, if the last save was a few minutes ago."""
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save(step)

    def save(self, step: int) -> None:
        if self._path:
            states = {name: part.state_dict() for name, part in self._parts.items()}
            save_tensors(self._path, _KIND, _VERSION, {"step": step, "history": self.history, **states})
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
