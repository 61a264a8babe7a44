"""Starting from what the user has: names, a vocabulary file or a bank.

Each is taken once, so that the same command can be run again without undoing what was done on the page.
One that was undone there counts as not taken.
"""

import os
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from vocal.classes import Example, GivenClass, merged, name_keys, split_list, with_short_names_apart
from vocal.formats.photos import upright_size
from vocal.formats.vocabularies.read import read_vocabulary
from vocal.support.errors import VocalError, abridge
from vocal.support.files import MAX_JSON_BYTES, read_bytes, write_bytes
from vocal.teach import edits
from vocal.teach.project import BANK_FILE, START_FILE, Project
from vocal.teach.records import Class, Corners, Picture


def take_bank(project: Project, path: Path) -> None:
    from vocal.detector import Detector

    names, content, copy = (
        Detector.names_in(path),
        read_bytes(path, MAX_JSON_BYTES),
        project.folder / START_FILE,
    )
    if path.resolve() == (project.folder / BANK_FILE).resolve() and project.answers.said.classes:
        return  # the project's own, which its answers give again
    if os.path.lexists(copy) and read_bytes(copy, MAX_JSON_BYTES) != content:
        raise VocalError(f"{copy} is another bank than {path}; give a new --project")
    if any(entry.from_bank is not None for entry in project.answers.definitions):
        return
    classes = [Class(name, in_words=False, from_bank=i) for i, name in enumerate(names)]
    if taken := sorted({c.name for c in classes} & {c.name for c in project.answers.said.classes.values()}):
        raise VocalError(f"{path} has {abridge(taken)}, as {project.folder} does; give a new --project")
    change = edits.add_classes(project.answers, classes)
    own = Detector.thresholds_in(path)
    thresholds = {i: own[entry.name] for i, entry in change.classes.items() if entry and entry.name in own}
    write_bytes(copy, content)
    project.answers.commit(replace(change, thresholds=dict(thresholds)))


def take_words(project: Project, names: str, vocabulary: Path | None) -> None:
    given = (read_vocabulary(vocabulary) if vocabulary else []) + with_short_names_apart(
        list(map(GivenClass, split_list(names)))
    )
    key_of = name_keys(earlier := [entry.name for entry in project.answers.definitions])
    said = project.answers.said.classes
    present, new = {key_of(entry.name): class_id for class_id, entry in said.items()}, []
    for entry in merged(given):
        pictures = tuple(map(_picture, entry.examples))
        wanted = Class(entry.name, tuple(entry.synonyms), tuple(entry.descriptions), pictures, entry.in_words)
        if key_of(entry.name) not in set(map(key_of, earlier)):
            new.append(wanted)
        elif class_id := present.get(key_of(entry.name)):
            project.edit(edits.edit_class, class_id, **_with_news(project, said[class_id], wanted))
    project.edit(edits.add_classes, new)


def _picture(example: Example) -> Picture:
    path = Path(str(example.photo)).absolute()
    upright_size(path)  # a wrong path is refused now, and not stored
    return Picture(str(path), cast(Corners, tuple(map(float, example.box))) if example.box else None)


def _with_news(project: Project, known: Class, wanted: Class) -> dict[str, tuple]:
    """Its lists, with those of the `wanted` items that it has never had."""
    versions = [entry for entry in project.answers.definitions if entry.name == known.name]
    return {
        key: getattr(known, key)
        + tuple(item for item in getattr(wanted, key) if not any(item in getattr(v, key) for v in versions))
        for key in ("synonyms", "descriptions", "pictures")
    }
