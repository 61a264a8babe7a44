"""A project of `vocal teach` as labels."""

from collections.abc import Sequence
from pathlib import Path

from vocal.classes import Example, GivenClass
from vocal.formats.photos import pages_of, upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.teach.answers import Answers
from vocal.teach.examples import answered
from vocal.teach.journal import ANSWERS_FILE, Journal
from vocal.teach.project import BANK_FILE
from vocal.training.sources import Labels, Source


def project_labels(project: Path, folders: Sequence[Path]) -> Labels | None:
    """None if it is no project. Its photos are sought in `folders`, and in the one that it is named after."""
    if not (project / ANSWERS_FILE).is_file():
        return None
    answers = Answers(Journal(project, read_only=True))
    folders = [(root := project.resolve()).with_name(root.name.removesuffix("-taught")), *folders]
    paths = {
        name: path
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
    paths = {name: pages_of(path)[0] for name, path in paths.items()}
    answers.note_sizes(sizes := {name: upright_size(path) for name, path in paths.items()})
    said = answers.said
    if stored := [entry.name for entry in said.classes.values() if entry.from_bank is not None]:
        warn(
            f"{project}: its starting bank's examples of {abridge(stored)} have no photos to train on; "
            f"`vocal distill PHOTOS --bank {project / BANK_FILE} --labels {project}` learns from them too"
        )
    names = {class_id: entry.name for class_id, entry in said.classes.items()}
    classes = [
        GivenClass(
            c.name,
            list(c.synonyms),
            list(c.descriptions),
            [Example(p.path, p.box) for p in c.pictures],
            declared=True,
        )
        for c in said.classes.values()
    ]
    sources = [
        Source(path, None, 1, sizes[name], answered(said, name, names), taught=False)
        for name, path in paths.items()
    ]
    return Labels(classes, sources)
