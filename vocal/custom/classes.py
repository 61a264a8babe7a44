"""A class as the user gives it: in words, in pictures, or both."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under
from vocal.support.photos import PHOTO_SUFFIXES, PhotoSource
from vocal.vocabulary import MAX_CLASSES, distinct_synonyms, name_key, tidy_name

MAX_EXAMPLES, MAX_TEXTS = 100, 100  # for one class


@dataclass(frozen=True)
class Example:
    photo: PhotoSource
    box: Sequence[float] | None = None  # (x1, y1, x2, y2) in the upright photo's pixels


@dataclass
class GivenClass:
    name: str
    synonyms: list[str] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    in_words: bool = True  # False where the name is only a folder's, and so may mean nothing


def split_list(text: str, separators: str = ",;|\uff0c\u3001") -> list[str]:
    return [item for part in re.split(f"[{separators}\n]", text) if (item := part.strip())]


def merged(classes: Iterable[GivenClass]) -> list[GivenClass]:
    """Entries of one name, in any letter case, are one class. It keeps the first spelling."""
    result: dict[str, GivenClass] = {}
    for given in classes:
        if not (key := name_key(given.name)):
            raise VocalError("a class has an empty name")
        known = result.setdefault(key, GivenClass(tidy_name(given.name), in_words=False))
        known.synonyms = list(distinct_synonyms(known.name, known.synonyms + given.synonyms))
        known.descriptions = list(dict.fromkeys(known.descriptions + given.descriptions))
        known.examples += given.examples
        known.in_words |= given.in_words
        if len(result) > MAX_CLASSES:
            raise VocalError(f"there are more classes than the limit of {MAX_CLASSES:,}")
        if len(known.examples) > MAX_EXAMPLES or len(known.synonyms + known.descriptions) > MAX_TEXTS:
            limits = f"{MAX_EXAMPLES} examples, and {MAX_TEXTS} synonyms and descriptions"
            raise VocalError(f"{known.name} has more than the limit of {limits}")
    return list(result.values())


def classes_in_folders(root: Path) -> list[GivenClass]:
    if not root.is_dir():
        raise VocalError(f"{root} is not a folder")
    pictures: dict[str, list[Example]] = {}
    for path in files_under(root, PHOTO_SUFFIXES):
        pictures.setdefault("" if path.parent == root else path.relative_to(root).parts[0], []).append(
            Example(path)
        )
    loose = pictures.pop("", [])
    if not pictures:
        raise VocalError(
            f"{root} has no folder of pictures; it needs one for each class, such as {root / 'mug'}"
        )
    if loose:
        warn(f"{root}: skipped {len(loose)} pictures that are in no class's folder")
    folders = [path.name for path in sorted(root.iterdir()) if path.is_dir() and path.name[0] not in "._"]
    if empty := [name for name in folders if name not in pictures]:
        warn(f"{root}: skipped folders without a picture: {abridge(empty)}")
    return [GivenClass(name, examples=examples, in_words=False) for name, examples in pictures.items()]
