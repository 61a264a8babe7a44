"""Lists of synonyms: reading one, holding some out of training, and drawing sets to test with."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vocal.classes import ObjectClass, Vocabulary, distinct_synonyms, name_key
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import read_text
from vocal.support.seeds import seed_for

# A wording gives each class one word. Those that use synonyms are numbered: set01, held01.
NAMES, ANY_SYNONYM, HELD_OUT = "names", "set", "held"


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
