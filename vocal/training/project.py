"""A project of `vocal teach` as labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vocal.classes import Example, GivenClass
from vocal.formats.photos import pages_of, upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.teach.answers import Answers, Said
from vocal.teach.examples import answered, is_worded
from vocal.teach.journal import ANSWERS_FILE, Journal
from vocal.teach.project import START_FILE
from vocal.teach.records import Size
from vocal.training.sources import Labels, Source


@dataclass(frozen=True)
class Start:
    """The bank that a project started from. Its examples have no photos, so the bank stands for them."""

    bank: Path
    names: dict[int, str]  # the present ones, by their places in it


@dataclass(frozen=True)
class ProjectLabels(Labels):
    start: Start | None = None


def project_labels(project: Path, folders: Sequence[Path]) -> ProjectLabels | None:
    """None if it is no project. Its photos are sought in `folders`, and in the one that it is named after."""
    if not (project / ANSWERS_FILE).is_file():
        return None
    answers = Answers(Journal(project, read_only=True))
    folders = [(root := project.resolve()).with_name(root.name.removesuffix("-taught")), *folders]
    paths = {
        name: pages_of(path)[0]
        for folder in folders
        for name in answers.said.by_photo
        if (path := folder / name).is_file()
    }
    if lost := sorted(answers.said.by_photo.keys() - paths.keys()):
        if not paths:
            raise VocalError(
                f"{project}: its photos are not beside it; give their folder as the unlabelled photos"
            )
        warn(f"{project}: no given folder has these photos, so their answers are left out: {abridge(lost)}")
    sizes = {}
    for name, path in paths.items():
        try:
            sizes[name] = upright_size(path)
        except VocalError as error:
            warn(f"left out the answers about {error}")
    answers.note_sizes(sizes)
    return labels_of(answers.said, {name: (paths[name], size) for name, size in sizes.items()}, project)


def labels_of(said: Said, photos: Mapping[str, tuple[Path, Size]], project: Path) -> ProjectLabels:
    names = {class_id: entry.name for class_id, entry in said.classes.items()}
    classes = [
        GivenClass(
            c.name,
            list(c.synonyms),
            list(c.descriptions),
            [Example(p.path, p.box) for p in c.pictures],
            is_worded(c, bool(c.pictures)),
            declared=True,
        )
        for c in said.classes.values()
    ]
    sources = [
        Source(path, None, 1, size, answered(said, name, names), taught=False)
        for name, (path, size) in photos.items()
        if name in said.by_photo
    ]
    kept = said.bank_names
    return ProjectLabels(classes, sources, start=Start(project / START_FILE, kept) if kept else None)
