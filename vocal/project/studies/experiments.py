"""Running DVC experiments in copies of the project, and reading their reports back from Git."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocal.params import Params
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.files import read_text


@dataclass(frozen=True)
class Result:
    metrics: dict[str, Any]  # reports/metrics.json
    by_class: dict[str, Any]  # reports/classes.json


class Experiments:
    """An experiment is named after all that it depends on, so one that has finished is never run again."""

    def __init__(self, params: Params) -> None:
        self._head = _git("rev-parse", "HEAD").strip()
        edits = _git("diff", "HEAD", "--", ".", ":!reports", ":!dvc.lock")
        self._state = digest(edits, read_text(params.data.synonyms), read_text(params.describe.file))
        paths = {
            "data.root": params.data.root,
            "data.synonyms": params.data.synonyms,
            "describe.file": params.describe.file,
        }
        self._paths = {key: str(path.absolute()) for key, path in paths.items() if not _is_copied(path)}

    def name(self, label: str, values: Mapping[str, Any]) -> str:
        return f"{label}-{digest(self._state, sorted(values.items()))[:6]}"

    def result(self, name: str) -> Result | None:
        reference = f"refs/exps/{self._head[:2]}/{self._head[2:]}/{name}"
        if not _git("for-each-ref", reference):
            return None
        files = (_git("show", f"{reference}:./reports/{file}.json") for file in ("metrics", "classes"))
        return Result(*map(json.loads, files))

    def start(self, name: str, values: Mapping[str, Any], queue: bool) -> None:
        command = ["dvc", "exp", "run", "--queue" if queue else "--temp", "--name", name, "report"]
        for key, value in (dict(values) | self._paths).items():
            command += ["--set-param", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        if subprocess.run(command).returncode or not (queue or self.result(name)):
            raise VocalError(f"the experiment {name} failed. Those before it are kept; run again to go on")

    def waiting(self) -> str:
        """DVC's listing of the experiments that are queued or running."""
        listing = subprocess.run(["dvc", "queue", "status"], capture_output=True, text=True).stdout
        return "\n".join(
            line for line in listing.splitlines() if line.rstrip().endswith(("Queued", "Running"))
        )


def _is_copied(path: Path) -> bool:
    """A copy of the project holds only what Git tracks."""
    if not path.resolve().is_relative_to(Path.cwd().resolve()):
        return path.is_absolute()
    return not _git("ls-files", "--others", "--directory", "--", str(path))


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise VocalError(
            f"a study needs the project in a Git repository with a commit: {done.stderr.strip()}"
        )
    return done.stdout
