"""Classes: names, synonyms, examples and the base/novel split."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import IO, Literal

import numpy as np
import polars as pl
from PIL import Image

from vocal.support.errors import VocalError
from vocal.support.files import write_table

Group = Literal["base", "novel", "other"]
PhotoSource = str | PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray

MAX_CLASSES = 5000
MAX_EXAMPLES, MAX_TEXTS = 20_000, 100  # for one class
PLENTY_OF_EXAMPLES = 2000  # for one class, where more would cost too much time
FEWEST_CHECKED = 3  # examples of a class, among which a wrong one can be told
MAX_NEGATIVES = 4000  # of all classes; each may be a photo to encode

_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff]")  # colour codes, padding, a stray BOM
_LISTS = ("synonyms", "held_out")
_SCHEMA = pl.Schema(
    {
        "dataset": pl.String(),
        "name": pl.String(),
        "group": pl.String(),
        "synonyms": pl.List(pl.String),
        "frequency": pl.String(),
        "photo_count": pl.Int64(),
        "wordnet_id": pl.String(),
        "held_out": pl.List(pl.String),
    }
)


@dataclass(frozen=True)
class ObjectClass:
    """One class. Tables refer to it by `class_id`, its position in the vocabulary."""

    dataset: str
    name: str
    group: Group  # only base classes are trained on; "other" ones count as neither base nor novel
    synonyms: tuple[str, ...] = ()
    frequency: str | None = None  # LVIS's "r", "c" or "f"
    photo_count: int | None = None  # in the whole training set, where the publisher states it
    wordnet_id: str | None = None  # as ImageNet names its folders
    held_out: tuple[str, ...] = ()  # those of the synonyms that no detector is trained with

    @property
    def enriching_words(self) -> list[str]:
        return [self.name, *(word for word in self.synonyms if word not in self.held_out)]


Vocabulary = Sequence[ObjectClass]


def save_vocabulary(path: Path, vocabulary: Vocabulary) -> None:
    rows = [asdict(entry) | {key: list(getattr(entry, key)) for key in _LISTS} for entry in vocabulary]
    write_table(path, pl.DataFrame(rows, schema=_SCHEMA))


def load_vocabulary(path: Path) -> list[ObjectClass]:
    rows = pl.read_parquet(path).iter_rows(named=True)
    return [
        replace(ObjectClass(**row), synonyms=tuple(row["synonyms"]), held_out=tuple(row["held_out"]))
        for row in rows
    ]


def class_ids(vocabulary: Vocabulary, *, group: Group | None = None, dataset: str | None = None) -> list[int]:
    return [
        class_id
        for class_id, entry in enumerate(vocabulary)
        if group in (None, entry.group) and dataset in (None, entry.dataset)
    ]


def as_typed(name: str) -> str:
    """The label that outputs carry."""
    return " ".join(_UNSEEN.sub("", unicodedata.normalize("NFC", name)).split())


def tidy_name(name: str) -> str:
    """The words that a network reads."""
    return as_typed(name.replace("_", " "))


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return tidy_name(name).casefold()


def name_keys(*lists: Iterable[str]) -> Callable[[str], str]:
    """A `name_key` that keeps apart the spellings which one of `lists` has side by side, such as K and k."""
    apart = set()
    for names in lists:
        counts = Counter(map(name_key, set(map(as_typed, names))))
        apart |= {key for key, count in counts.items() if count > 1}
    return lambda name: as_typed(name) if name_key(name) in apart else name_key(name)


def short_names(names: Iterable[str]) -> list[str]:
    """Those in which letter case has a meaning, as with K and k in chess, or Co and CO."""
    return [name for name in names if len(as_typed(name)) <= 2]


def distinct_synonyms(name: str, words: Iterable[str]) -> tuple[str, ...]:
    """`words` without blanks, repeats and the name itself."""
    spellings = {name_key(word): tidy_name(word) for word in words}
    return tuple(word for key, word in spellings.items() if key and key != name_key(name))


@dataclass(frozen=True)
class Example:
    photo: PhotoSource
    box: Sequence[float] | None = None  # (x1, y1, x2, y2) in the upright photo's pixels
    labelled_size: tuple[int, int] | None = None  # the (width, height) that a dataset's box refers to
    seed: int = 0  # draws its random views
    presumed: bool = False  # a negative only for having no box in a dataset, so it may be unlabelled

    @property
    def label(self) -> str:
        name = Path(self.photo).name if isinstance(self.photo, str | PathLike) else "picture"
        return name if self.box is None else f"{name} {[round(corner) for corner in self.box]}"


@dataclass
class GivenClass:
    name: str
    synonyms: list[str] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    in_words: bool = True  # False where the name is only a folder's, and so may mean nothing
    negatives: list[Example] = field(default_factory=list)  # boxes, or whole photos, that do not show it
    declared: bool = False  # by a dataset or a bank, whose names may differ in letter case alone


def split_list(text: str, separators: str = ",;|\uff0c\u3001") -> list[str]:
    return [item for part in re.split(f"[{separators}\n]", text) if (item := part.strip())]


def with_short_names_apart(classes: list[GivenClass]) -> list[GivenClass]:
    """For one list of the user's: if it has both K and k, `merged` will keep both."""
    spellings = Counter(map(name_key, set(map(as_typed, short_names(given.name for given in classes)))))
    return [
        replace(given, declared=True) if spellings[name_key(given.name)] > 1 else given for given in classes
    ]


def merged(classes: Iterable[GivenClass]) -> list[GivenClass]:
    """Entries of one name, in any letter case, are one class. It keeps the first spelling."""
    result: dict[str, GivenClass] = {}
    classes = list(classes)
    key_of = name_keys(given.name for given in classes if given.declared)
    for given in classes:
        if not name_key(given.name):
            raise VocalError("a class has an empty name")
        known = result.setdefault(key_of(given.name), GivenClass(as_typed(given.name), in_words=False))
        known.declared |= given.declared
        known.synonyms = list(distinct_synonyms(known.name, known.synonyms + given.synonyms))
        known.descriptions = list(dict.fromkeys(known.descriptions + given.descriptions))
        known.examples += given.examples
        known.negatives += given.negatives
        known.in_words |= given.in_words
        if len(result) > MAX_CLASSES:
            raise VocalError(f"there are more classes than the limit of {MAX_CLASSES:,}")
        pictures = max(len(known.examples), len(known.negatives))
        if pictures > MAX_EXAMPLES or len(known.synonyms + known.descriptions) > MAX_TEXTS:
            limits = (
                f"{MAX_EXAMPLES:,} examples, as many negatives, and {MAX_TEXTS} synonyms and descriptions"
            )
            raise VocalError(f"{known.name} has more than the limit of {limits}")
    return list(result.values())
