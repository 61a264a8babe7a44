"""Classes, their synonyms, and the base/novel split."""

import random
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import polars as pl

from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import read_text, write_table
from vocal.support.seeds import seed_for

Group = Literal["base", "novel", "other"]

_SCHEMA = pl.Schema(
    {
        "dataset": pl.String(),
        "name": pl.String(),
        "group": pl.String(),
        "synonyms": pl.List(pl.String),
        "frequency": pl.String(),
        "photo_count": pl.Int64(),
        "wordnet_id": pl.String(),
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


Vocabulary = Sequence[ObjectClass]


def save_vocabulary(path: Path, vocabulary: Vocabulary) -> None:
    rows = [asdict(entry) | {"synonyms": list(entry.synonyms)} for entry in vocabulary]
    write_table(path, pl.DataFrame(rows, schema=_SCHEMA))


def load_vocabulary(path: Path) -> list[ObjectClass]:
    rows = pl.read_parquet(path).iter_rows(named=True)
    return [ObjectClass(**row | {"synonyms": tuple(row["synonyms"])}) for row in rows]


def class_ids(vocabulary: Vocabulary, *, group: Group | None = None, dataset: str | None = None) -> list[int]:
    return [
        class_id
        for class_id, entry in enumerate(vocabulary)
        if group in (None, entry.group) and dataset in (None, entry.dataset)
    ]


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").split())


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return tidy_name(name).casefold()


def distinct_synonyms(name: str, words: Iterable[str]) -> tuple[str, ...]:
    """`words` without blanks, repeats and the name itself."""
    spellings = {name_key(word): tidy_name(word) for word in words}
    return tuple(word for key, word in spellings.items() if key and key != name_key(name))


def with_synonym_file(vocabulary: Vocabulary, path: Path) -> list[ObjectClass]:
    """Take all synonyms from a file of `name, synonym, synonym` lines, if it has any such line."""
    listed: dict[str, list[str]] = {}
    for line in read_text(path).splitlines():
        cells = [cell.strip().strip('"').strip() for cell in re.split(r"[,;:|\t]", line)]
        words = [cell for cell in cells if cell]
        if words and not words[0].startswith("#"):
            listed.setdefault(name_key(words[0]), []).extend(words[1:])
    if not listed:
        return list(vocabulary)
    known = {name_key(entry.name) for entry in vocabulary}
    if not known & listed.keys():
        raise VocalError(f"{path}: no line starts with a class name; write `name, synonym, synonym`")
    if unknown := [name for name in listed if name not in known]:
        warn(f"{path}: skipped lines that start with no class name: {abridge(unknown)}")
    return [
        replace(entry, synonyms=distinct_synonyms(entry.name, listed.get(name_key(entry.name), ())))
        for entry in vocabulary
    ]


def synonym_sets(vocabulary: Vocabulary, count: int, seed: int) -> list[list[str]]:
    """`count` renamings of the vocabulary. A class uses all its synonyms before it repeats one."""
    columns = []
    for entry in vocabulary:
        words = sorted(entry.synonyms) or [entry.name]
        random.Random(seed_for(seed, "synonyms", entry.name)).shuffle(words)
        columns.append([words[index % len(words)] for index in range(count)])
    return [list(words) for words in zip(*columns, strict=True)]
