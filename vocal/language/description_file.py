"""Descriptions from a JSON file of `{"class name": ["sentence", ...]}`, as MM-OVOD publishes them."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from vocal.classes import Vocabulary, name_key, name_keys
from vocal.support.errors import VocalError
from vocal.support.files import MAX_JSON_BYTES, read_json, read_text


def read_description_file(path: Path, key_of: Callable[[str], str] = name_key) -> dict[str, list[str]]:
    """Sentences by the key of their class's name."""
    read_json(path, dict[str, list[str] | str])  # checks the shape, but drops a repeated name
    listed: dict[str, list[str]] = {}
    for name, entry in json.loads(read_text(path, MAX_JSON_BYTES), object_pairs_hook=list):
        sentences = [" ".join(text.split()) for text in ([entry] if isinstance(entry, str) else entry)]
        listed.setdefault(key_of(name), []).extend(filter(None, sentences))
    return listed


def read_descriptions(path: Path, vocabulary: Vocabulary) -> dict[str, list[str]]:
    """The sentences for each class that the file describes, by name.

    "bus" also matches "bus (vehicle)", if that is the file's only sense of the word. Failing that, the
    class's first synonym is tried, since MM-OVOD lists LVIS's classes under it.
    """
    key_of = name_keys(entry.name for entry in vocabulary)
    listed = read_description_file(path, key_of)
    senses: dict[str, list[str]] = {}
    for key in listed:
        senses.setdefault(re.sub(r" ?\([^()]*\)$", "", key), []).append(key)

    found: dict[str, list[str]] = {}
    for entry in vocabulary:
        for word in map(key_of, (entry.name, *entry.synonyms[:1])):
            keys = [word] if word in listed else senses.get(word, [])
            if len(keys) == 1 and listed[keys[0]]:
                found.setdefault(entry.name, listed[keys[0]])
    if listed and not found:
        raise VocalError(f"{path}: describes none of the classes, such as {vocabulary[0].name!r}")
    return found
