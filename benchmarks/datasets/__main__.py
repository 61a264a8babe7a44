"""Fetches small public datasets into the user cache: `tuning` to choose settings, and `fields` to score."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.datasets.sources import Repository, read_sources
from benchmarks.datasets.write import write_dataset
from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError, exit_on_error


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Datasets, or groups. By default, all.")] = None,
    git_dir: Annotated[
        Path | None, typer.Option(help="A clone of one dataset's repository, read in place of GitHub.")
    ] = None,
) -> None:
    sources = read_sources()
    groups: dict[str, list[str]] = {
        one.group: [name for name in sources if sources[name].group == one.group] for one in sources.values()
    }
    names = [name for given in names or groups for name in groups.get(given, [given])]
    if unknown := [name for name in names if name not in sources]:
        raise VocalError(f"no dataset is named {', '.join(unknown)}; there are {', '.join(sources)}")
    if git_dir and len(names) > 1:
        raise VocalError("--git-dir holds one dataset; name that one")
    for name in names:
        folder = cache_folder() / "datasets" / sources[name].group / name
        write_dataset(Repository(sources[name], git_dir), folder)
        print(folder)


if __name__ == "__main__":
    exit_on_error(lambda: typer.run(main))
