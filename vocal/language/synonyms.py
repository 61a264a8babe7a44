"""Lists of synonyms: reading one, holding some out of training, and drawing sets to test with."""

import csv
import random
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vocal.classes import ObjectClass, Vocabulary, distinct_synonyms, name_key, name_keys
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import read_text
from vocal.support.seeds import seed_for

# A wording gives each class one word. Those that use synonyms are numbered: set01, held01.
NAMES, ANY_SYNONYM, HELD_OUT = "names", "set", "held"
_SEPARATOR = re.compile(r"[,;:|\t]")
_NAME_COLUMNS = ("name", "class", "class name", "label", "category")


def with_synonym_file(vocabulary: Vocabulary, path: Path) -> list[ObjectClass]:
    """Take all synonyms from a file of `name, synonym, synonym` lines, if it has any such line."""
    listed: dict[str, list[str]] = {}
    key_of = name_keys(entry.name for entry in vocabulary)
    for words in _rows(path):
        if words and not words[0].startswith("#"):
            listed.setdefault(key_of(words[0]), []).extend(words[1:])
    if not listed:
        return list(vocabulary)
    known = {key_of(entry.name) for entry in vocabulary}
    if not known & listed.keys():
        raise VocalError(f"{path}: no line starts with a class name; write `name, synonym, synonym`")
    if unknown := [name for name in listed if name not in known]:
        warn(f"{path}: skipped lines that start with no class name: {abridge(unknown)}")
    return [
        replace(entry, synonyms=distinct_synonyms(entry.name, listed.get(key_of(entry.name), ())))
        for entry in vocabulary
    ]


def _rows(path: Path) -> list[list[str]]:
    """Each line's name, then its synonyms. Under a header with a `synonyms` column, those of its columns."""
    lines = read_text(path).splitlines()
    for number, line in enumerate(lines):
        titles = [name_key(cell) for cell in _cells(line)]
        named = [titles.index(title) for title in _NAME_COLUMNS if title in titles]
        if not named or line.startswith("#") or not any(title.startswith("synonym") for title in titles):
            continue
        others = {i for i, title in enumerate(titles) if title and not title.startswith("synonym")}
        if unused := [titles[i] for i in sorted(others - {named[0]})]:
            warn(f"{path}: skipped the columns {abridge(unused)}")
        separator = _SEPARATOR.findall(line)[0]
        rows = csv.reader(lines[number + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            return [
                [row[named[0]], *(w for i, cell in enumerate(row) if i not in others for w in _cells(cell))]
                for row in rows
                if len(row) > named[0] and any(row)
            ]
        except csv.Error as error:
            raise VocalError(f"{path}: line {number + 1 + rows.line_num}: {error}") from None
    return [list(filter(None, _cells(line))) for line in lines]


def _cells(text: str) -> list[str]:
    return [cell.strip().strip('"').strip() for cell in _SEPARATOR.split(text)]


def with_held_out(vocabulary: Vocabulary, share: float, seed: int) -> list[ObjectClass]:
    """Hold out about `share` of each base class's synonyms. Other classes are not trained on at all."""
    result = []
    for entry in vocabulary:
        rng, words = random.Random(seed_for(seed, "held out", entry.name)), sorted(entry.synonyms)
        # Rounded at random, so that classes with a single synonym take part too.
        count = int(share * len(words) + rng.random()) if entry.group == "base" else len(words)
        result.append(replace(entry, held_out=tuple(rng.sample(words, count))))
    return result


def synonym_wordings(vocabulary: Vocabulary, count: int, seed: int) -> dict[str, list[str]]:
    """`count` renamings by any synonym, and `count` by held-out ones. A class with none keeps its name."""
    wordings = {}
    for kind, choices in (
        (ANY_SYNONYM, [entry.synonyms for entry in vocabulary]),
        (HELD_OUT, [entry.held_out for entry in vocabulary]),
    ):
        if any(choices):
            columns = [
                _draw(c.name, words, count, seed) for c, words in zip(vocabulary, choices, strict=True)
            ]
            for number, words in enumerate(zip(*columns, strict=True), start=1):
                wordings[f"{kind}{number:02d}"] = list(words)
    return wordings


def _draw(name: str, synonyms: Sequence[str], count: int, seed: int) -> list[str]:
    """A class uses all its synonyms before it repeats one."""
    words = sorted(synonyms) or [name]
    random.Random(seed_for(seed, "synonyms", name)).shuffle(words)
    return [words[index % len(words)] for index in range(count)]
