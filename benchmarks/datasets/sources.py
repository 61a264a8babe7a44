"""The list of each dataset, and reading the files that it names."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec

from vocal.formats.datasets.download import download
from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError
from vocal.support.files import read_json

_LISTS = Path(__file__).with_name("lists")


class Source(msgspec.Struct, forbid_unknown_fields=True):
    field: str
    repository: str  # owner/name on GitHub
    commit: str
    licence: dict[str, str]  # what each file of the repository says of it
    credit: str
    label_format: Literal["yolo", "coco", "voc", "deeppcb"]
    classes: dict[str, str]  # the name for each of the source's class numbers
    choice: str  # how the photos were chosen
    cautions: str
    train: list[str]
    val: list[str]
    group: Literal["tuning", "fields"] = "tuning"  # no setting is chosen on the second
    label_folder: str | None = None  # if VOC's files are not beside the photos
    window: tuple[int, int, int, int] | None = None  # the part of each photo that is kept
    size: tuple[int, int] | None = None  # to which that is resized
    jpeg_quality: int = 90

    @property
    def splits(self) -> dict[str, list[str]]:
        return {"train": self.train, "val": self.val}


def read_sources() -> dict[str, Source]:
    return {path.stem: read_json(path, Source) for path in sorted(_LISTS.glob("*.json"))}


@dataclass(frozen=True)
class Repository:
    """A source's files at its pinned commit: from GitHub, or from a clone if there is one."""

    source: Source
    git_dir: Path | None = None

    def read(self, path: str) -> bytes:
        name, commit = self.source.repository, self.source.commit
        if self.git_dir is None:
            url = f"https://raw.githubusercontent.com/{name}/{commit}/{quote(path)}"
            return download(url, cache_folder() / "datasets" / "downloads" / commit / path).read_bytes()
        return read_blob(self.git_dir, commit, path)


def read_blob(git_dir: Path, commit: str, path: str) -> bytes:
    command = ["git", "-C", str(git_dir), "cat-file", "blob", f"{commit}:{path}"]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode:
        raise VocalError(f"{git_dir}: cannot read {path}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout
