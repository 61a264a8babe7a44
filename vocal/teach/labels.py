"""Starting from a labelled dataset."""

import filecmp
from pathlib import Path

from PIL import ExifTags, Image

from vocal.classes import name_keys
from vocal.formats.datasets.own.find import find_dataset
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.own.unpack import unpacked
from vocal.formats.datasets.own.unread import FORMATS_READ
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under
from vocal.teach import edits
from vocal.teach.photo_set import PhotoSet
from vocal.teach.project import Project
from vocal.teach.records import Box, Change, Class, Complete, Size


def take_labels(project: Project, labels: Path | None) -> None:
    """Without `labels`, a new project takes those that lie among its photos, if there are any.

    Photos that have been answered keep their answers. A dataset may leave objects unmarked, so only its
    photos without any box count as complete.
    """
    answers, photo_set = project.answers, project.photo_set
    if (not labels and answers.ever_answered) or not (dataset := _dataset(photo_set, labels)):
        return
    photos = {
        i: photo for i, photo in _placed(dataset, photo_set).items() if photo[0] not in answers.ever_answered
    }
    if not photos:
        return
    names, present = [entry.name for entry in dataset.vocabulary], answers.said.classes
    key_of = name_keys(names, [entry.name for entry in present.values()])
    known = {key_of(entry.name): class_id for class_id, entry in present.items()}
    new = [
        Class(entry.name, entry.synonyms) for entry in dataset.vocabulary if key_of(entry.name) not in known
    ]
    added = edits.add_classes(answers, new).classes
    known |= {key_of(entry.name): class_id for class_id, entry in added.items() if entry}
    ids = tuple(known[key_of(name)] for name in names)

    boxes: dict[int, Box | None] = {}
    rows = [
        row for row in dataset.boxes["image_id", "class_id", "crowd", *CORNERS].rows() if row[0] in photos
    ]
    for image_id, class_id, crowd, *corners in rows:
        name, size, labelled = photos[image_id]
        if not crowd and (
            box := edits.corners_in(size, _upright(corners, labelled, size, photo_set.path(name)))
        ):
            boxes[answers.new_id("boxes")] = Box(name, size, ids[class_id], box, True)
    if len(boxes) < len(rows):
        warn(f"left out {len(rows) - len(boxes)} boxes that mark crowds, are difficult or cover no pixel")
    if len(answers.said.boxes) + len(boxes) > edits.MAX_BOXES:
        raise VocalError(
            f"{labels or photo_set.root}: more boxes than a project's limit of {edits.MAX_BOXES:,}"
        )
    empty = {photos[i][0]: Complete(photos[i][1], ids) for i in photos.keys() - {row[0] for row in rows}}
    answers.commit(Change(f"import {len(boxes)} boxes", classes=added, boxes=boxes, complete=dict(empty)))
    print(f"Took {len(boxes)} boxes in {len(photos)} photos from {labels or photo_set.root}.")


def _dataset(photo_set: PhotoSet, labels: Path | None) -> Dataset | None:
    if labels and _stored_apart(labels):
        try:  # it names the photos from their own folder
            if dataset := _read(photo_set.root, labels.absolute()):
                return dataset
        except VocalError:
            pass
    if (dataset := _read(labels or photo_set.root, None)) or not labels:
        return dataset
    raise VocalError(f"{labels} holds no labels in a format that is read: {FORMATS_READ}")


def _stored_apart(labels: Path) -> bool:
    if labels.suffix.lower() == ".zip":
        return not files_under(unpacked(labels), PHOTO_SUFFIXES)
    return labels.suffix.lower() in (".json", ".xml") and not files_under(labels.parent, PHOTO_SUFFIXES)


def _read(path: Path, annotations: Path | None) -> Dataset | None:
    params = find_dataset(path, None, annotations)
    return read_own_dataset(params, 0, scoring=False) if params else None


def _placed(dataset: Dataset, photo_set: PhotoSet) -> dict[int, tuple[str, Size, Size]]:
    """By image id: the photo's name in the photo set, its size, and the size at which it was labelled."""
    name_at, placed, strangers = {photo_set.path(name).resolve(): name for name in photo_set.names}, {}, []
    for image_id, place, *labelled in dataset.images["image_id", "path", "width", "height"].rows():
        name = name_at.get((path := Path(place)).resolve()) or _original(path, photo_set)
        if name and (size := photo_set.stated_size(name)):
            placed[image_id] = name, size, (labelled[0], labelled[1])
        else:
            strangers.append(path.name)
    if not placed:
        raise VocalError(f"none of the labelled photos is in {photo_set.root}: {abridge(strangers)}")
    if strangers:
        warn(
            f"left out the labels of photos that are unreadable or not in {photo_set.root}: "
            f"{abridge(strangers)}"
        )
    return placed


def _original(copy: Path, photo_set: PhotoSet) -> str | None:
    endings = ("/".join(copy.parts[start:]) for start in range(1, len(copy.parts)))
    same = (
        name
        for name in endings
        if name in photo_set.index_of and filecmp.cmp(copy, photo_set.path(name), False)
    )
    return next(same, None)


def _upright(corners: list[float], labelled: Size, size: Size, path: Path) -> list[float]:
    """From the pixels that were labelled, which may be those of a scaled or an unturned photo."""
    x1, y1, x2, y2 = (corner / side for corner, side in zip(corners, labelled * 2, strict=True))
    if labelled != size and labelled == size[::-1]:
        with Image.open(path) as stored:
            turn = stored.getexif().get(ExifTags.Base.Orientation)
        if turn in (5, 6, 7, 8):
            across, down = (
                (1 - y2, 1 - y1) if turn in (6, 7) else (y1, y2),
                (1 - x2, 1 - x1) if turn > 6 else (x1, x2),
            )
            (x1, x2), (y1, y2) = across, down
    return [share * side for share, side in zip((x1, y1, x2, y2), size * 2, strict=True)]
