"""Starting from a labelled dataset."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
from vocal.support.output_record import file_hash
from vocal.teach import edits
from vocal.teach.export_record import ExportRecord, find_record
from vocal.teach.photo_set import PhotoSet
from vocal.teach.project import Project
from vocal.teach.records import Box, Change, Class, Complete, Corners, Imported, Size, Split


@dataclass
class _Taken:
    """What a dataset says of one photo, with the classes by name."""

    size: Size
    split: Split | None = None
    boxes: list[tuple[str, Corners, bool]] = field(default_factory=list)  # and whether it is a yes
    closed: Sequence[str] = ()  # the classes that it is declared complete for
    presumed: Sequence[str] = ()  # those that it is probably complete for


def take_labels(project: Project, labels: Path | None) -> None:
    """Without `labels`, a new project takes those that lie among its photos, if there are any.

    Photos that have been answered keep their answers. A dataset may leave objects unmarked, so a photo is
    complete only if a file says so.
    """
    answers, photo_set = project.answers, project.photo_set
    if not labels and answers.ever_answered:
        return
    classes, taken, record = _contents(photo_set, labels)
    if not (taken := {name: one for name, one in taken.items() if name not in answers.ever_answered}):
        return
    present = answers.said.classes
    lists = [[entry.name for entry in listed] for listed in (*classes, present.values())]
    key_of = name_keys(*lists)
    known, new = {key_of(entry.name): class_id for class_id, entry in present.items()}, dict[str, Class]()
    for entry in (entry for listed in classes for entry in listed if key_of(entry.name) not in known):
        new.setdefault(key_of(entry.name), entry)
    added = edits.add_classes(answers, list(new.values())).classes
    known |= {key_of(entry.name): class_id for class_id, entry in added.items() if entry}
    id_of = {name: known[key_of(name)] for listed in lists for name in listed}

    def mark(size: Size, names: Sequence[str]) -> Complete | None:
        return Complete(size, tuple(id_of[name] for name in names)) if names else None

    boxes: dict[int, Box | None] = {
        answers.new_id("boxes"): Box(photo, one.size, id_of[name], corners, yes)
        for photo, one in taken.items()
        for name, corners, yes in one.boxes
    }
    if len(answers.said.boxes) + len(boxes) > edits.MAX_BOXES:
        raise VocalError(
            f"{labels or photo_set.root}: more boxes than a project's limit of {edits.MAX_BOXES:,}"
        )
    # Those that the user has set here stay.
    own = {id_of[c.name]: c.threshold for c in (record.classes if record else ()) if c.threshold is not None}
    common = record.threshold if record and answers.threshold is None else None
    answers.commit(
        Change(
            f"import {len(boxes)} boxes",
            classes=added,
            boxes=boxes,
            complete={photo: mark(one.size, one.closed) for photo, one in taken.items() if one.closed},
            imported={
                photo: Imported(one.split, mark(one.size, one.presumed)) for photo, one in taken.items()
            },
            settings={} if common is None else {"threshold": common},
            thresholds={i: one for i, one in own.items() if i not in answers.thresholds},
        )
    )
    print(f"Took {len(boxes)} boxes in {len(taken)} photos from {labels or photo_set.root}.")


def _contents(
    photo_set: PhotoSet, labels: Path | None
) -> tuple[list[list[Class]], dict[str, _Taken], ExportRecord | None]:
    """The classes of each source, the photos by their names in the photo set, and an export's record."""
    name_at = {photo_set.path(name).resolve(): name for name in photo_set.names}
    folder, record = find_record(unpacked(labels or photo_set.root)) or (Path(), None)
    recorded = {(folder / photo.file).resolve(): photo for photo in record.photos} if record else {}
    for copy, photo in recorded.items():
        path = photo_set.path(photo.original)
        if (
            copy not in name_at
            and photo.original in photo_set.index_of
            and file_hash(path.resolve()) == photo.hash
        ):
            name_at[copy] = photo.original
    try:
        dataset = _dataset(photo_set, labels)
    except VocalError:
        if not record or record.confirmed:
            raise
        dataset = None  # an export of nothing but noes and marks
    classes = [[Class(c.name, c.synonyms, c.descriptions) for c in record.classes]] if record else []
    classes += [[Class(entry.name, entry.synonyms) for entry in dataset.vocabulary]] if dataset else []
    taken, strangers = _labelled(dataset, photo_set, name_at) if dataset else ({}, [])
    for copy, photo in recorded.items():
        if (name := name_at.get(copy)) and (size := photo_set.stated_size(name)):
            one = taken.setdefault(name, _Taken(size))
            one.split, one.closed, one.presumed = photo.split, photo.complete_for, ()
            for denied, corners in photo.noes:
                box = edits.corners_in(size, _upright(list(corners), photo.size, size, photo_set.path(name)))
                one.boxes += [(denied, box, False)] if box else []
        else:
            strangers.append(copy.name)
    if strangers := list(dict.fromkeys(strangers)):
        if not taken:
            raise VocalError(f"none of the labelled photos is in {photo_set.root}: {abridge(strangers)}")
        warn(
            f"left out the labels of photos that are unreadable or not in {photo_set.root}: "
            f"{abridge(strangers)}"
        )
    return classes, taken, record


def _labelled(
    dataset: Dataset, photo_set: PhotoSet, name_at: dict[Path, str]
) -> tuple[dict[str, _Taken], list[str]]:
    """With the file names of the photos that are not in the photo set."""
    names, rows = [entry.name for entry in dataset.vocabulary], defaultdict(list)
    for image_id, *row in dataset.boxes["image_id", "class_id", "crowd", *CORNERS].rows():
        rows[image_id].append(row)
    taken, strangers, lost, is_split = {}, [], 0, not dataset.images["train"].all()
    for image in dataset.images.rows(named=True):
        name = name_at.get((path := Path(image["path"])).resolve()) or _original(path, photo_set)
        if not name or not (size := photo_set.stated_size(name)):
            strangers.append(path.name)
            continue
        taken[name] = one = _Taken(size, _split_of(image) if is_split else None)
        for class_id, crowd, *corners in rows[image["image_id"]]:
            upright = _upright(corners, (image["width"], image["height"]), size, photo_set.path(name))
            if not crowd and (box := edits.corners_in(size, upright)):
                one.boxes.append((names[class_id], box, True))
        lost += (missing := len(rows[image["image_id"]]) - len(one.boxes))
        if not missing and image["complete"] is not False:
            one.closed, one.presumed = (names, ()) if image["complete"] else ((), names)
    if lost:
        warn(f"left out {lost} boxes that mark crowds, are difficult or cover no pixel")
    return taken, strangers


def _split_of(image: dict[str, Any]) -> Split:
    """A partly labelled photo is not scored, though it is for validation."""
    return "train" if image["train"] else "val" if image["scored"] or image["complete"] is False else "test"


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
