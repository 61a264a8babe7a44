"""Writing the DVC project into a new folder."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vocal.project.profiles import apply_profile
from vocal.support.errors import VocalError

_PACKAGE = Path(__file__).parents[1]
_FILES = ("stages", "profiles", "dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore")
_INPUTS = ("inputs/dataset/README.md", "inputs/descriptions.json", "inputs/synonyms.txt")


def init_project(folder: Path, assignments: Sequence[str]) -> None:
    """It gets its own copy of the library, so that DVC sees the code and an upgrade changes no result."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VocalError(f"{folder} is not an empty folder")
    template = _PACKAGE / "_project" if (_PACKAGE / "_project").is_dir() else _PACKAGE.parent
    skipped = shutil.ignore_patterns("__pycache__", "_project")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            made = Path(scratch)
            shutil.copytree(_PACKAGE, made / "vocal", ignore=skipped)
            for name in (*_FILES, *_INPUTS):
                (made / name).parent.mkdir(parents=True, exist_ok=True)
                if (template / name).is_dir():
                    shutil.copytree(template / name, made / name, ignore=skipped)
                else:
                    shutil.copy(template / name, made / name)
            apply_profile(made, "sample", assignments)
            # DVC needs a Git repository, and its experiments need a commit.
            author = "-c", "user.name=VOCAL", "-c", "user.email=vocal@localhost", "-c", "commit.gpgsign=false"
            for command in (
                ["init"],
                ["add", "--all"],
                [*author, "commit", "--message", "Start the project"],
            ):
                subprocess.run(["git", *command], cwd=made, check=True, capture_output=True)
            made.chmod(0o755)
            shutil.copytree(made, folder, dirs_exist_ok=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise VocalError(f"cannot write the project into {folder}, which needs Git: {error}") from None
