"""What the user has confirmed or refused, in a teach project or a labelled dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from vocal.classes import name_keys
from vocal.distill.pool import Source
from vocal.formats.answered import Answered, Boxes
from vocal.formats.datasets.own.find import find_dataset
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.tables import CORNERS
from vocal.formats.photos import pages_of, upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.teach.answers import Answers
from vocal.teach.examples import answered
from vocal.teach.journal import ANSWERS_FILE, Journal


def answered_photos(labels: Path, folders: Sequence[Path]) -> list[Source]:
    """A teach project's photos are sought in `folders`."""
    return _of_project(labels, folders) if (labels / ANSWERS_FILE).is_file() else _of_dataset(labels)


def under_names(sources: list[Source], names: list[str], labels: Path) -> list[Source]:
    """With the bank's spelling of each class."""
    used = {name for one in sources for name, _ in one.answers.confirmed}
    key_of = name_keys(names, used)
    spelt = {key_of(name): name for name in names}
    if unknown := sorted(name for name in used if key_of(name) not in spelt):
        warn(f"{labels}: the bank lacks {abridge(unknown)}, so those boxes are left out")

    def known(boxes: Boxes) -> Boxes:
        return [(spelt[key_of(name)], box) for name, box in boxes if key_of(name) in spelt]

    def renamed(said: Answered) -> Answered:
        closed = {spelt[key] for key in map(key_of, said.closed) if key in spelt}
        return Answered(known(said.confirmed), known(said.denied), closed, closed == set(names))

    return [replace(one, answers=renamed(one.answers)) for one in sources]


def _of_project(project: Path, folders: Sequence[Path]) -> list[Source]:
    answers = Answers(Journal(project, read_only=True))
    paths = {
        name: path
        for folder in folders
        for name in answers.said.by_photo
        if (path := folder / name).is_file()
    }
    if lost := sorted(answers.said.by_photo.keys() - paths.keys()):
        warn(f"{project}: no given folder has these photos, so their answers are left out: {abridge(lost)}")
    paths = {name: pages_of(path)[0] for name, path in paths.items()}
    answers.note_sizes({name: upright_size(path) for name, path in paths.items()})
    names = {class_id: entry.name for class_id, entry in answers.said.classes.items()}
    return [Source(path, answers=answered(answers.said, name, names)) for name, path in paths.items()]


def _of_dataset(path: Path) -> list[Source]:
    """Its training photos. One with a box is taken to have all of them, unless a file denies that."""
    if not (params := find_dataset(path)):
        raise VocalError(f"{path} is neither a project of `vocal teach` nor a labelled dataset")
    dataset, sources = read_own_dataset(params, 0, scoring=False), []
    names, by_photo = (
        [entry.name for entry in dataset.vocabulary],
        dataset.boxes.partition_by("image_id", as_dict=True),
    )
    for row in dataset.images.filter("train").rows(named=True):
        boxes = by_photo.get((row["image_id"],), dataset.boxes.clear())
        confirmed: Boxes = [
            (names[i], box) for i, *box in boxes.filter(~pl.col("crowd"))["class_id", *CORNERS].rows()
        ]
        complete = bool(confirmed) if row["complete"] is None else row["complete"]
        closed = set(names) - {names[i] for i in boxes.filter("crowd")["class_id"]} if complete else set()
        sources.append(
            Source(Path(row["path"]), None, 1, (row["width"], row["height"]), Answered(confirmed, [], closed))
        )
    return sources
