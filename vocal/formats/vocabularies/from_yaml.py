"""YAML: a list of classes, or an entry for each name."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vocal.classes import MAX_EXAMPLES, MAX_TEXTS, Example, GivenClass, split_list
from vocal.formats.vocabularies.fields import examples_at, field_of, read_unfenced
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.yaml_text import read_yaml_text

_LISTS = ("synonyms", "descriptions", "examples", "negatives")
_EMPTY = ("", "null", "~")
_OF_DATASETS = {"path", "train", "val", "test", "nc", "kpt_shape", "flip_idx", "download", "roboflow"}


def from_yaml(path: Path) -> Iterator[GivenClass]:
    content = read_yaml_text(path, read_unfenced(path)) or []
    if isinstance(content, str):
        raise VocalError(f"{path}: must hold a list of classes, or a `name:` entry for each")
    for entry in _top_level(content, path) if isinstance(content, dict) else _entries(content):
        yield _from_entry(_fields_of(entry, ("name", *_LISTS), str(path)), path)


def _top_level(content: dict[Any, Any], path: Path) -> Iterator[Any]:
    """Beside `classes:`, a key such as `examples:` may hold an entry for each name."""
    listing = [
        key
        for key, value in content.items()
        if str(key).lower() in ("classes", "names") and not isinstance(value, str)
    ]
    for key in listing:
        yield from _entries(content[key])
    skipped = []
    for key, value in content.items():
        title, field = str(key).lower(), field_of(str(key))
        if key in listing or (listing and (title in _OF_DATASETS or value in _EMPTY)):
            continue
        if listing and field in _LISTS and isinstance(value, dict):
            yield from ({"name": name, key: items} for name, items in value.items())
        elif listing and isinstance(value, str) and field not in ("examples", "negatives"):
            skipped.append(str(key))
        elif (field in _LISTS) if listing else (title in _LISTS and value not in _EMPTY):
            remedy = "; for all classes, use --negatives" * (field == "negatives")
            raise VocalError(f"{path}: `{key}` belongs under a class{remedy}")
        elif listing and isinstance(value, dict) and any(field_of(str(inner)) in _LISTS for inner in value):
            raise VocalError(f"{path}: `{key}` is beside `{listing[0]}`; move it under that")
        elif listing:
            skipped.append(str(key))
        else:
            yield from _entries({key: value})
    if skipped:
        warn(f"{path}: skipped the keys {abridge(skipped)}")


def _entries(listed: Any) -> Iterator[Any]:
    items = [{key: value} for key, value in listed.items()] if isinstance(listed, dict) else listed
    # `- label: mug` is a class `label` with a synonym, unless other entries have that key too.
    keys = Counter(str(key) for item in items if isinstance(item, dict) for key in item)
    for item in items:
        if isinstance(item, str):
            item = {"name": item}
        elif isinstance(item, dict) and len(item) == 1:
            ((key, value),) = item.items()
            titled = field_of(str(key)) == "name" and (str(key).lower() == "name" or keys[key] > 1)
            if isinstance(value, str) and (titled or (str(key).isdecimal() and value)):
                item = {"name": value}
            elif isinstance(value, dict):
                item = {"name": key} | value
            else:
                item = {"name": key, "synonyms": value}
        yield item


def _fields_of(entry: Any, allowed: tuple[str, ...], place: str) -> dict[Any, list[Any]]:
    """The values of each field. Keys that mean the same, such as `image` and `examples`, add up."""
    if not isinstance(entry, dict):
        raise VocalError(f"{place}: an entry must be text, or have the keys {', '.join(allowed)}")
    if unknown := [str(key) for key in entry if field_of(str(key)) not in allowed]:
        raise VocalError(f"{place}: {abridge(unknown)} is not a key; the keys there are {', '.join(allowed)}")
    fields: dict[Any, list[Any]] = {field: [] for field in allowed}
    for key, value in entry.items():
        fields[field_of(key)] += [value] * (value not in _EMPTY)
    for field in {"name", "box"} & fields.keys():
        if len(fields[field]) > 1:
            keys = " and ".join(f"`{key}`" for key in entry if field_of(key) == field)
            raise VocalError(f"{place}: an entry has one {field}, but {keys} each give one")
    return fields


def _from_entry(entry: dict[Any, list[Any]], path: Path) -> GivenClass:
    if not entry["name"] or not isinstance(name := entry["name"][0], str):
        raise VocalError(f"{path}: a class has no name")
    place = f"{path}: {name}"

    def listed(key: str, limit: int) -> list[Any]:
        items = [item for value in entry[key] for item in (value if isinstance(value, list) else [value])]
        if len(items) > limit or (
            key in ("synonyms", "descriptions") and not all(isinstance(item, str) for item in items)
        ):
            raise VocalError(f"{place}: {key} must be a plain list of at most {limit} items")
        return [item for item in items if item not in _EMPTY]

    def pictures(key: str) -> Iterator[Example]:
        for item in listed(key, MAX_EXAMPLES):
            given = _fields_of({"image": item} if isinstance(item, str) else item, ("examples", "box"), place)
            if len(given["examples"]) != 1 or not isinstance(file := given["examples"][0], str):
                raise VocalError(f"{place}: an example is a path, or has one `image` and its `box`")
            yield from examples_at(file, next(iter(given["box"]), None), path, place)

    synonyms = [word for item in listed("synonyms", MAX_TEXTS) for word in split_list(item)]
    descriptions = [" ".join(text.split()) for text in listed("descriptions", MAX_TEXTS)]
    return GivenClass(
        name, synonyms, descriptions, list(pictures("examples")), negatives=list(pictures("negatives"))
    )
