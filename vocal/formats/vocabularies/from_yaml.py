"""YAML: a list of classes, or an entry for each name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vocal.classes import MAX_EXAMPLES, MAX_TEXTS, Example, GivenClass, split_list
from vocal.formats.vocabularies.fields import examples_at, field_of
from vocal.support.errors import VocalError, abridge
from vocal.support.yaml_text import read_yaml_text


def from_yaml(path: Path) -> Iterator[GivenClass]:
    content = read_yaml_text(path) or []
    if isinstance(content, dict):
        if any(str(key).lower() == "negatives" and value for key, value in content.items()):
            raise VocalError(f"{path}: `negatives` belongs under a class; for all classes, use --negatives")
        content = next((v for k, v in content.items() if str(k).lower() in ("classes", "names")), content)
    if isinstance(content, str):
        raise VocalError(f"{path}: must hold a list of classes, or a `name:` entry for each")
    for entry in [{key: value} for key, value in content.items()] if isinstance(content, dict) else content:
        if isinstance(entry, str):
            entry = {"name": entry}
        elif isinstance(entry, dict) and len(entry) == 1:
            ((key, value),) = entry.items()
            if isinstance(value, str) and (str(key).isdecimal() or str(key).lower() == "name"):
                entry = {"name": value}
            else:
                entry = {"name": key} | (value if isinstance(value, dict) else {"synonyms": value})
        yield _from_entry(
            _fields_of(entry, ("name", "synonyms", "descriptions", "examples", "negatives"), str(path)), path
        )


def _fields_of(entry: Any, allowed: tuple[str, ...], place: str) -> dict[Any, Any]:
    if not isinstance(entry, dict):
        raise VocalError(f"{place}: an entry must be text, or have the keys {', '.join(allowed)}")
    if unknown := [str(key) for key in entry if field_of(str(key)) not in allowed]:
        raise VocalError(f"{place}: {abridge(unknown)} is not a key; the keys there are {', '.join(allowed)}")
    return {field_of(key): value for key, value in entry.items() if value not in ("", "null", "~")}


def _from_entry(entry: dict[Any, Any], path: Path) -> GivenClass:
    if not isinstance(name := entry.get("name"), str):
        raise VocalError(f"{path}: a class has no name")
    place = f"{path}: {name}"

    def listed(key: str, limit: int) -> list[Any]:
        items = value if isinstance(value := entry.get(key, []), list) else [value]
        if len(items) > limit or (
            key in ("synonyms", "descriptions") and not all(isinstance(item, str) for item in items)
        ):
            raise VocalError(f"{place}: {key} must be a plain list of at most {limit} items")
        return items

    def pictures(key: str) -> Iterator[Example]:
        for item in listed(key, MAX_EXAMPLES):
            given = (
                {"examples": item} if isinstance(item, str) else _fields_of(item, ("examples", "box"), place)
            )
            if not isinstance(given.get("examples"), str):
                raise VocalError(f"{place}: an example is a path, or has `image` and `box`")
            yield from examples_at(given["examples"], given.get("box"), path, place)

    synonyms = [word for item in listed("synonyms", MAX_TEXTS) for word in split_list(item)]
    descriptions = [" ".join(text.split()) for text in listed("descriptions", MAX_TEXTS) if text]
    return GivenClass(
        name, synonyms, descriptions, list(pictures("examples")), negatives=list(pictures("negatives"))
    )
