"""Building a large bank and running the pipeline, beside a checkout of a release, from empty caches."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from vocal.formats.datasets.download import data_folder
from vocal.formats.datasets.sources import load_dataset
from vocal.language.common_nouns import common_nouns

_ROOT = Path(__file__).parents[1]


def many_names(count: int) -> list[str]:
    return [f"{size} {noun}" for size in ("small", "large", "old") for noun in common_nouns()][:count]


def timed(checkout: Path, commands: dict[str, list[str]]) -> dict[str, float]:
    """In a clone, with this Python's packages."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["git", "clone", "--quiet", checkout, clone := Path(scratch, "clone")], check=True)
        shutil.rmtree(clone / "reports")
        identity = {
            f"GIT_{role}_{key}": "benchmark" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
        }
        environment = os.environ | identity | {"PYTHONPATH": str(clone), "VOCAL_DATA": str(data_folder())}
        environment |= {"VOCAL_CACHE": f"{scratch}/cache"}
        seconds = {}
        for title, command in commands.items():
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, *command], cwd=clone, env=environment, check=True, stdout=sys.stderr
            )
            seconds[title] = time.perf_counter() - started
        return seconds


def main(
    release: Path,
    names: Annotated[int, typer.Option(max=1215, help="In the bank; 0 leaves it out.")] = 1203,
    pipeline: bool = True,
) -> None:
    load_dataset("sample", None)  # so that neither side downloads it
    listed = many_names(names)
    commands = (
        {f"a bank of {names} names": ["-c", f"import vocal; vocal.Detector({listed!r})"]} if names else {}
    )
    if pipeline:
        commands["cold sample"] = ["-m", "dvc", "repro", "--no-run-cache"]
        commands["-S alpha=0.3"] = ["-m", "dvc", "exp", "run", "-S", "alpha=0.3"]
    ours, theirs = timed(_ROOT, commands), timed(release, commands)
    for title, seconds in ours.items():
        ratio = seconds / theirs[title]
        print(f"{title}: {seconds:.0f} s, {ratio:.2f} times the release's {theirs[title]:.0f} s")


if __name__ == "__main__":
    typer.run(main)
