"""Finding the photo that an annotation means, however the dataset was moved or exported."""

import os
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError, abridge
from vocal.support.files import files_under

Parts = tuple[str, ...]

_MIRRORS = {"labels": ("images",), "suggested": ("images",), "annotations": ("jpegimages", "images")}
_UPLOAD_HASH = re.compile(r"(?<![^/\\])[0-9a-f]{8}(-|__)(?=[^/\\]+$)")  # Label Studio's
_SECOND_CHOICE = (".png", ".heic", ".heif")  # of two with one stem, a mask or a phone's original
_OUTPUT_MARKS = (".vocal-detect.jsonl", "detections.json")


def parts_of(path: str | Path) -> Parts:
    """What a path has in common on every system."""
    text = unicodedata.normalize("NFC", str(path).strip()).casefold()
    return tuple(part for part in re.split(r"[/\\]", text) if part not in ("", "."))


def stem_key(name: str) -> str:
    """The last of the parts, without a photo's or a label file's suffix."""
    last = "".join(parts_of(name)[-1:])
    return last.rpartition(".")[0] if last.endswith((*PHOTO_SUFFIXES, ".txt", ".xml", ".json")) else last


def mirrors(folder: Parts) -> list[Parts]:
    """Where trainers keep the photos of a folder of labels: `images/a/` for `labels/a/`."""
    return [
        (*folder[:i], other, *folder[i + 1 :])
        for i in reversed(range(len(folder)))
        for other in _MIRRORS.get(folder[i], ())
    ]


def photos_of_dataset(root: Path) -> list[Path]:
    """Without the drawings of `vocal detect`, which have their photos' names."""
    paths = files_under(root, PHOTO_SUFFIXES)
    drawn = {
        folder
        for parent in {path.parent for path in paths}
        for folder in (parent, *parent.parents)
        if folder.name == "drawn" and root in folder.parents
        if any((folder.parent / mark).exists() for mark in _OUTPUT_MARKS)
    }
    return [path for path in paths if not drawn or drawn.isdisjoint(path.parents)]


class _Namesakes:
    """Photos of one stem. Each narrowing is kept, so that a look-up costs the same however many there are."""

    def __init__(self, paths: list[Path], depth: int) -> None:
        self.paths, self._depth = paths, depth
        self._narrowed: dict[Hashable, _Namesakes] = {}

    @cached_property
    def _by_trait(self) -> dict[Hashable, list[Path]]:
        found: dict[Hashable, list[Path]] = {}
        for path in self.paths:
            folder, name = parts_of(path.parent), parts_of(path.name)[-1]
            for trait in {
                ("name", name),
                ("spelt", path.stem),
                ("first choice", not name.endswith(_SECOND_CHOICE)),
                *(("word", word) for word in folder[self._depth :]),
                *_endings(folder),
                *_cousins(folder, self._depth),
            }:
                found.setdefault(trait, []).append(path)
        return found

    def having(self, trait: Hashable) -> "_Namesakes":
        """Those with the trait, or all if none has it."""
        if len(self.paths) == 1 or len(paths := self._by_trait.get(trait, [])) in (0, len(self.paths)):
            return self
        return self._narrowed.setdefault(trait, _Namesakes(paths, self._depth))


def _endings(folder: Parts) -> Iterator[Hashable]:
    return (("ends", folder[i:]) for i in range(len(folder)))


def _cousins(folder: Parts, depth: int) -> Iterator[Hashable]:
    """Shared by `cam1/rgb` and `cam1/boxes`, which differ in one name and agree in another."""
    inside = folder[depth:]
    return (("cousin", inside[:i], inside[i + 1 :]) for i in range(len(inside)) if len(inside) > 1)


class PhotoIndex:
    def __init__(self, root: Path, paths: Iterable[Path] | None = None) -> None:
        self.root, self.paths = root, photos_of_dataset(root) if paths is None else list(paths)
        self._depth = len(parts_of(root))
        by_stem: dict[str, list[Path]] = {}
        for path in self.paths:
            by_stem.setdefault(stem_key(path.name), []).append(path)
        self._by_stem = {stem: _Namesakes(paths, self._depth) for stem, paths in by_stem.items()}
        self._folder_names = {name for path in self.paths for name in parts_of(path.parent.name)} - {"images"}

    def knows(self, name: str) -> bool:
        return self._spelling(name) is not None

    def is_stale(self, name: str, label: Path) -> bool:
        """Whether the photo's name inside a label file is out of date, as after renaming or copying both."""
        return stem_key(name) not in (own := stem_key(label.name), stem_key(own)) and self.knows(label.name)

    def under(self, folder: Path) -> list[Path]:
        return self._by_folder.get(parts_of(os.path.normpath(folder)), [])

    def paired(self, label: Path) -> Path | None:
        """The photo of a label file's name in the folder that mirrors the file's, or else beside it."""
        folder = parts_of(label.parent)
        places = [*mirrors(folder), folder]
        found = self._narrowed(label.name, label, first=[("ends", place) for place in places])
        return _single(found, label.name, label) if found and parts_of(found[0].parent) in places else None

    def find(self, name: str, annotation: Path, hint: str = "") -> Path | None:
        """Among photos of one stem, that with most of the given path, and then the nearest to the annotation.

        `hint` is a folder that may be out of date.
        """
        return _single(self._narrowed(name, annotation, hint=hint), name, annotation)

    @cached_property
    def _by_folder(self) -> dict[Parts, list[Path]]:
        found: dict[Parts, list[Path]] = {}
        for path in self.paths:
            folder = parts_of(os.path.normpath(path.parent))
            for size in range(len(folder) + 1):
                found.setdefault(folder[:size], []).append(path)
        return found

    @cached_property
    def _by_uploaded_stem(self) -> dict[str, list[str]]:
        """Label Studio stores an upload with `_` for spaces, and without brackets and other signs."""
        found: dict[str, list[str]] = {}
        for stem in self._by_stem:
            found.setdefault(re.sub(r"[^-\w.]", "", stem.replace(" ", "_")), []).append(stem)
        return found

    def _spelling(self, name: str) -> tuple[str, str] | None:
        """The name as a photo has it, and that photo's stem. Label Studio writes names as in a URL."""
        plain = unquote(name.rpartition("?d=")[2])
        for spelling in (name, plain, _UPLOAD_HASH.sub("", plain)):
            for stem in (once := stem_key(spelling), stem_key(once)):  # a.txt, or a.jpg.txt
                if stem in self._by_stem:
                    return spelling.strip(), stem
        if spelling != plain and len(stems := self._by_uploaded_stem.get(stem_key(spelling), [])) == 1:
            return spelling.strip(), stems[0]
        return None

    def _narrowed(self, name: str, file: Path, hint: str = "", first: Iterable[Hashable] = ()) -> list[Path]:
        if not (known := self._spelling(name)):
            return []
        spelling, group = known[0], self._by_stem[known[1]]
        given, folder = parts_of(spelling)[:-1], parts_of(file.parent)
        if len(group.paths) > 1:
            above = [folder[:size] for size in range(len(folder), self._depth - 1, -1)]
            places = [*mirrors(folder), *(at for place in above for at in (place, (*place, "images")))]
            words = [*folder[self._depth :], *parts_of(file.stem), *parts_of(file.stem.replace("_", "/"))]
            for trait in (
                *first,
                *_endings(given),
                ("name", parts_of(spelling)[-1]),
                ("name", stem_key(spelling)),
                *(("word", word) for word in words),
                *_endings(parts_of(hint)),
                *(("ends", place + given) for place in places),
                ("spelt", Path(spelling.replace("\\", "/")).stem),
                ("first choice", True),
                *_cousins(folder, self._depth),
            ):
                group = group.having(trait)
        # clip2/1.jpg is missing, and clip1/1.jpg is another photo.
        if given and given[-1] in self._folder_names and given[-1] not in parts_of(group.paths[0].parent):
            return []
        return group.paths


def _single(found: list[Path], name: str, annotation: Path) -> Path | None:
    if len(found) > 1:
        raise VocalError(f"{annotation}: {name} could be any of {abridge(list(map(str, found)), 3)}")
    return found[0] if found else None
