"""Choosing the reader by the file's suffix; any other file is plain text."""

import re
from collections.abc import Iterator
from pathlib import Path

from vocal.classes import GivenClass, merged, split_list, with_short_names_apart
from vocal.formats.vocabularies.fields import read_unfenced, unquoted
from vocal.formats.vocabularies.from_csv import from_csv
from vocal.formats.vocabularies.from_yaml import from_yaml
from vocal.formats.vocabularies.numbering import without_numbering
from vocal.support.errors import VocalError


def read_vocabulary(path: Path) -> list[GivenClass]:
    """Paths of examples are relative to the file."""
    readers = {".csv": from_csv, ".tsv": from_csv, ".yaml": from_yaml, ".yml": from_yaml, ".json": from_yaml}
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise VocalError(f"{path}: save the sheet as CSV (UTF-8)")
    if not (classes := list(readers.get(path.suffix.lower(), _from_text)(path))):
        raise VocalError(f"{path}: names no class")
    return merged(with_short_names_apart(classes))


def _from_text(path: Path) -> Iterator[GivenClass]:
    lines = [line for line in map(str.strip, read_unfenced(path).splitlines()) if line and line[0] != "#"]
    lines = without_numbering(lines, path)
    if len(lines) == 1 and ":" not in lines[0] and len(split_list(lines[0])) > 1:
        raise VocalError(
            f"{path}: one line of words could be classes or synonyms; "
            "write one class a line, as `name: synonym, synonym`"
        )
    for line in lines:
        if words := [unquoted(word) for word in split_list(re.sub(r"[:\t]", ",", line))]:
            yield GivenClass(words[0], words[1:])
