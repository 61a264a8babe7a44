"""Writing the DVC project into a new folder."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vocal.project.profiles import apply_profile
from vocal.support.errors import VocalError
from vocal.support.files import scratch_owner, scratch_path

_PACKAGE = Path(__file__).parents[1]
_FILES = ("stages", "profiles", "dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore")
_INPUTS = ("inputs/dataset/README.md", "inputs/descriptions.json", "inputs/synonyms.txt")
_SCRATCH = "vocal-init"
_README = """# A VOCAL project

`params.yaml` names the dataset and steers the pipeline. `vocal/` is this project's own copy of the library.

```sh
dvc repro                                        # then read reports/summary.md, or open reports/report.html
git add --all && git commit -m "The baseline"    # what later runs are compared with
dvc exp run -S alpha=0.3                         # the value stays in params.yaml
dvc metrics diff
vocal study seeds                                # how far chance alone moves the figures
```
"""


def init_project(folder: Path, assignments: Sequence[str]) -> None:
    """It gets its own copy of the library, so that DVC sees the code and an upgrade changes no result."""
    # It is made in a hidden folder on the same disk, from which moving it takes no space.
    scratch, moved = scratch_path(folder / _SCRATCH), []
    new_folders = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        _require_empty(folder)
        scratch.mkdir(parents=True)
        _copy_template(scratch)
        apply_profile(scratch, "sample", assignments)
        _commit(scratch)
        if list(folder.iterdir()) != [scratch]:
            raise VocalError(f"{folder} is not an empty folder")
        for part in list(scratch.iterdir()):
            moved.append(part.rename(folder / part.name))
        scratch.rmdir()
    except BaseException as error:
        for part in (scratch, *moved):
            shutil.rmtree(part, ignore_errors=True)
            with suppress(OSError):
                part.unlink()
        for path in new_folders:
            with suppress(OSError):
                path.rmdir()
        if isinstance(error, OSError):
            raise VocalError(f"cannot write the project into {folder}: {error.strerror or error}") from None
        raise


def _require_empty(folder: Path) -> None:
    """What a killed `init` left does not count, and goes."""
    if os.path.lexists(folder):
        if not folder.is_dir() or any(scratch_owner(path.name) != _SCRATCH for path in folder.iterdir()):
            raise VocalError(f"{folder} is not an empty folder")
        for path in list(folder.iterdir()):
            shutil.rmtree(path)


def _copy_template(target: Path) -> None:
    template = _PACKAGE / "_project" if (_PACKAGE / "_project").is_dir() else _PACKAGE.parent
    _copy(_PACKAGE, target / "vocal")
    (target / "README.md").write_text(_README)
    for name in (*_FILES, *_INPUTS):
        _copy(template / name, target / name)


def _copy(source: Path, target: Path) -> None:
    """Unlike `shutil.copytree`, it stops at the first fault."""
    if source.is_dir():
        for part in source.iterdir():
            if part.name not in ("__pycache__", "_project"):
                _copy(part, target / part.name)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def _commit(project: Path) -> None:
    """DVC needs a Git repository, and its experiments need a commit."""
    if not shutil.which("git"):
        raise OSError("it needs Git, which is not installed")
    author = "-c", "user.name=VOCAL", "-c", "user.email=vocal@localhost", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "--all"], [*author, "commit", "--message", "Start the project"]):
        done = subprocess.run(
            ["git", *command], cwd=project, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise OSError(f"Git failed: {' '.join(done.stderr.split())[:300]}")
