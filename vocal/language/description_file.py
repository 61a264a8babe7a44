"""Descriptions from a JSON file of `{"class name": ["sentence", ...]}`, as MM-OVOD publishes them."""

import re
from collections.abc import Sequence
from pathlib import Path

from vocal.support.errors import VocalError
from vocal.support.files import read_json
from vocal.vocabulary import name_key


def read_description_file(path: Path) -> dict[str, list[str]]:
    """Sentences by `name_key`."""
    listed: dict[str, list[str]] = {}
    for name, entry in read_json(path, dict[str, list[str] | str]).items():
        sentences = [" ".join(text.split()) for text in ([entry] if isinstance(entry, str) else entry)]
        listed.setdefault(name_key(name), []).extend(filter(None, sentences))
    return listed


def read_descriptions(path: Path, names: Sequence[str]) -> dict[str, list[str]]:
    """The sentences for each of `names` that the file describes.

    "bus" also matches "bus (vehicle)", if that is the file's only sense of the word.
    """
    listed = read_description_file(path)
    senses: dict[str, list[str]] = {}
    for key in listed:
        senses.setdefault(re.sub(r" ?\([^()]*\)$", "", key), []).append(key)

    found = {}
    for name in names:
        keys = [name_key(name)] if name_key(name) in listed else senses.get(name_key(name), [])
        if len(keys) == 1 and listed[keys[0]]:
            found[name] = listed[keys[0]]
    if listed and not found:
        raise VocalError(f"{path}: describes none of the classes, such as {names[0]!r}")
    return found
