"""What a YOLO dataset declares, in its data.yaml or its list of names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from vocal.classes import name_key
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.roles import listed_photos, role_named, roles_of
from vocal.support.errors import VocalError, abridge, warn, warn_once
from vocal.support.files import files_under, read_text
from vocal.support.yaml_text import read_yaml_text

YAML, NAME_LISTS = (".yaml", ".yml"), (".names", "_darknet.labels", "classes.txt")


@dataclass(frozen=True, eq=False)
class Settings:
    path: Path
    names: dict[int, str]
    keypoint_values: int = 0  # after the box, in each row
    splits: list[tuple[str, Path]] = field(
        default_factory=list
    )  # a role, and its path from the file's folder
    base: Path = Path()  # `path`, with which those begin

    def agrees_with(self, other: "Settings") -> bool:
        first, second = ({i: name_key(name) for i, name in one.names.items()} for one in (self, other))
        return first == second

    def roles(self, photos: PhotoIndex) -> dict[Path, str]:
        return roles_of(((role, self._photos(role, at, photos)) for role, at in self.splits), self.path)

    def _photos(self, role: str, place: Path, photos: PhotoIndex) -> list[Path | None]:
        """Each end of the path is tried: it is often another machine's, and Roboflow's has a stray `..`."""
        ends = [Path(*place.parts[i:]) for i in range(max(1, len(place.parts)))]
        for path in (start / end for end in ends for start in (self.path.parent, photos.root)):
            if found := photos.under(path):
                return list(found)
            if path.suffix.lower() == ".txt" and os.path.isfile(path):  # noqa: PTH113
                listed = listed_photos(path, photos)
                if missing := [line for line, photo in listed.items() if not photo]:
                    warn(f"{path}: lists photos that do not exist: {abridge(missing, 3)}")
                if listed:
                    return list(listed.values())
        if role != "test":  # Roboflow names one even if there is none
            warn(f"{self.path}: `{role}` is {place}, but no such photos are under {photos.root}")
        return []

    def dataset_root(self) -> Path:
        """The folder that holds the photos and labels, for a file that may be kept elsewhere."""
        folder = self.path.parent
        base, *places = (
            Path(os.path.normpath(folder / p)) for p in (self.base, *(p for _, p in self.splits))
        )
        places = list(filter(os.path.exists, places))
        if not places or any(place.is_relative_to(base) for place in places):
            return base if places else folder
        start = next(
            (p.parent for p in (places[0], *places[0].parents) if p.name == "images"), places[0].parent
        )
        return start if all(place.is_relative_to(start) for place in places) else start.parent


def read_settings(path: Path) -> Settings:
    """A file that lists no names, such as a trainer's options, gives none."""
    text = read_text(path)
    if path.suffix.lower() not in YAML:
        return Settings(path, dict(enumerate(filter(None, map(str.strip, text.splitlines())))))
    content = read_yaml_text(path, text) if re.search(r"(?i)\bnames\b", text) else None
    given = {str(key).lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    if not (names := given.get("names")):
        return Settings(path, {})
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(str(i).isdecimal() and isinstance(n, str) for i, n in pairs):
        raise VocalError(f"{path}: `names` must be a list of names, or `number: name` lines")
    if str(count := given.get("nc")).isdecimal() and int(str(count)) != len(pairs):
        warn_once(f"{path}: `nc` is {count}, but there are {len(pairs)} names")
    shape = re.fullmatch(r"(\d{1,6}) ([23])|", " ".join(_texts(given.get("kpt_shape"))))
    if not shape:
        raise VocalError(f"{path}: `kpt_shape` must be [number of keypoints, 2 or 3]")
    base = Path(*_texts(given.get("path")))
    splits = [
        (role, base / place)
        for key, value in given.items()
        if key.isalpha() and (role := role_named(key))
        for place in _texts(value)
    ]
    keypoint_values = int(shape[1] or 0) * int(shape[2] or 0)
    return Settings(path, {int(i): name for i, name in pairs}, keypoint_values, splits, base)


def _texts(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str) and item not in ("", "null", "~", "None"):
            yield item.replace("\\", "/")


class SettingsFiles:
    """Those of a dataset. Each is read only when a folder of labels needs it."""

    def __init__(self, photos: PhotoIndex) -> None:
        self._root, self._read, self._best = photos.root, cache(read_settings), cache(self._choose)
        self._inside: dict[Path, list[Path]] = {}
        self._below: dict[Path, list[Path]] = {}
        for path in files_under(photos.root, YAML + NAME_LISTS):
            if path.name.lower() == "classes.txt" or path.suffix != ".txt" or not photos.knows(path.name):
                self._inside.setdefault(path.parent, []).append(path)
                for folder in path.parents:
                    self._below.setdefault(folder, []).append(path)
        self.paths = set(self._below.get(photos.root, []))

    def of(self, folder: Path) -> Settings:
        """The nearest YAML file above a folder, or else list of names; failing both, one elsewhere."""
        folders = [place for place in (folder, *folder.parents) if place.is_relative_to(self._root)]
        yaml, listed = (
            next(filter(None, (self._best(place, kind, False) for place in folders)), None)
            for kind in (YAML, NAME_LISTS)
        )
        if yaml and listed and not yaml.agrees_with(listed):
            warn_once(f"{yaml.path} and {listed.path} list different classes; the first is used")
        others = (
            self._best(place, kind, True) for kind in (YAML, NAME_LISTS) for place in [*folders, self._root]
        )
        if not (found := yaml or listed or next(filter(None, others), None)):
            raise VocalError(
                f"{self._root} has no list of class names: data.yaml with `names`, classes.txt or *.names"
            )
        return found

    def _choose(self, folder: Path, kind: tuple[str, ...], at_any_depth: bool) -> Settings | None:
        paths = (self._below if at_any_depth else self._inside).get(folder, [])
        paths = [path for path in paths if path.name.lower().endswith(kind)]
        for group in ([path for path in paths if path.stem.lower() == "data"], paths):
            if found := [settings for settings in map(self._read, group) if settings.names]:
                for other in found[1:]:
                    if not other.agrees_with(found[0]):
                        raise VocalError(
                            f"{found[0].path} and {other.path} list different classes; remove one, "
                            "or put the right one in a data.yaml above the labels"
                        )
                    if other.splits != found[0].splits:
                        warn_once(f"{found[0].path} and {other.path} differ in splits; the first counts")
                return found[0]
        return None
