"""What the user leaves with: a bank, and a dataset that tells confirmed boxes from suggested ones."""

import json
import shlex
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.exports import LABELS, label_files, yolo_files
from vocal.formats.portable_names import portable_names
from vocal.formats.tool_exports import (
    TOOL_FILES,
    ExportedPhoto,
    coco_with_origins,
    splits_of_photos,
    write_for_tool,
)
from vocal.formats.yolo_images import image_file, image_files
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.output_record import file_hash
from vocal.support.outputs import OutputFolder
from vocal.teach.answers import Said
from vocal.teach.export_record import RECORD_FILE, RecordedClass, RecordedPhoto, record_bytes
from vocal.teach.photo_set import PhotoSet
from vocal.teach.project import DatasetForm, Project
from vocal.teach.session import Ready, Session

if TYPE_CHECKING:
    from vocal.teach.fit import Fit
    from vocal.teach.head_trainer import HeadTrainer

COCO_FILE, SUGGESTED = "annotations.json", "suggested"
_FOR_TRAINERS = ("yolo", "roboflow")
_MOST_SEARCHED = 50  # photos, each of which takes about a fifth of a second
_writing = threading.Lock()

Photos = dict[str, ExportedPhoto]  # by their names in the project


def bank(session: Session) -> dict[str, Any]:
    (trainer, fit), project = session.current(), session.project
    if trainer.backlog:
        raise VocalError(
            f"the detector has yet to learn from {trainer.backlog} answered photos; try again then"
        )
    path = project.save_bank(fit)
    words = [project.photo_set.root, "--bank", path]
    words += ["--checkpoint", session.networks.checkpoint] if session.networks.checkpoint else []
    return {
        "path": str(path),
        "command": shlex.join(map(str, ["vocal", "detect", *words])),
    }


def dataset(project: Project, form: DatasetForm, ready: Ready | None) -> dict[str, Any]:
    """Suggestions are those above their thresholds in the analysed photos, if the detector is `ready`."""
    said, threshold = ready[1].said if ready else project.answers.said, project.answers.threshold
    own = project.answers.thresholds
    if ready and (ready[0].backlog or form == "roboflow"):
        ready = None

    older = _catch_up(*ready) if ready else 0

    def suggestions(name: str) -> list[Detection]:
        if not ready:
            return []
        trainer, fit = ready
        common = fit.detector.threshold if threshold is None else threshold
        found = trainer.kept.get(name, fit, min([common, *own.values()]))
        return fit.left_open(name, [d for d in found if d.score > own.get(fit.id_of[d.name], common)], said)

    names = [entry.name for entry in said.classes.values()]
    photos = _photos(project.photo_set, said, suggestions)
    if form in _FOR_TRAINERS:
        photos |= _split_by_scene(photos)
    complete = {name: photo for name, photo in photos.items() if photo.complete}
    partial = sum(photo.confirmed > 0 and not photo.complete for photo in photos.values())
    if form == "roboflow" and not (photos := complete):
        raise VocalError("no photo is complete yet, and a trainer takes every unmarked object for background")
    if not photos:
        raise VocalError("there is no box to export yet")
    folder = "dataset" if form == "roboflow" else ""  # its importer fails on the output record, a JSONL file
    with _writing:  # the project's lock keeps other processes out
        out = OutputFolder(project.folder / form, "teach")
        # The answers are no part of the run, or each export would leave another copy of the photos.
        out.begin(digest(names, threshold, sorted(project.photo_set.names), *sorted(own.items())))
        if form in TOOL_FILES:
            write_for_tool(form, list(photos.values()), names, out, folder)
        else:
            files = (_coco if form == "coco" else _yolo)(list(photos.values()), names)
            _write(out, files | {RECORD_FILE: _record(photos, said, threshold, own)}, list(photos.values()))
        out.remove_unwritten()
        moved = out.finish()
    waiting = set(project.photo_set.names) - project.photo_set.faults.keys()
    splits = splits_of_photos(list(complete.values()))
    if form == "roboflow" and splits["val"] == splits["train"]:  # a lone photo is in one folder
        splits["val"] = []
    return {
        "path": str(out.root / folder),
        "moved": moved,
        "confirmed": sum(photo.confirmed for photo in photos.values()),
        "suggested": sum(len(photo.result.detections) - photo.confirmed for photo in photos.values()),
        "unanalysed": len(waiting - ready[0].analysed) if ready else 0,
        "older": older,
        "withoutDetector": not ready and form != "roboflow",
        "leftOut": len(project.problems()),
        "training": {split: len(listed) for split, listed in splits.items()} | {"partial": partial}
        if form in _FOR_TRAINERS
        else None,
    }


def _catch_up(trainer: "HeadTrainer", fit: "Fit") -> int:
    """Search a few of the photos that `fit` has not, and return how many are left."""
    waiting = [
        name
        for name in trainer.project.photo_set.names
        if name in trainer.analysed and not fit.said.is_complete(name) and not trainer.kept.is_from(name, fit)
    ]
    with trainer.priority.urgent():
        for name in waiting[:_MOST_SEARCHED]:
            trainer.kept.put(name, fit, trainer.found_in(name, fit))
    return len(waiting[_MOST_SEARCHED:])


def _photos(photo_set: PhotoSet, said: Said, suggestions: Callable[[str], list[Detection]]) -> Photos:
    photos, portable = {}, portable_names(photo_set.names)
    for name in photo_set.names:
        found = suggestions(name)
        if (found or name in said.by_photo) and (size := photo_set.size(name)):
            boxes = [box for box in said.by_photo.get(name, {}).values() if box.yes and box.size == size]
            confirmed = [Detection(said.classes[box.class_id].name, 1.0, box.box) for box in boxes]
            if found or size in said.sizes_answered(name):
                photos[name] = ExportedPhoto(
                    photo_set.path(name),
                    PhotoResult(portable[name], *size, confirmed + found),
                    len(confirmed),
                    said.is_complete(name) and said.complete[name].size == size,
                    said.imported[name].split if name in said.imported else None,
                )
    return photos


def _split_by_scene(photos: Photos) -> Photos:
    """The complete photos that have no split yet, with near-identical ones on one side."""
    from vocal.formats.datasets.near_identical import first_of, groups_of

    complete = {name: photo for name, photo in photos.items() if photo.complete}
    usual = set(splits_of_photos(list(complete.values()))["val"])
    free = {photo.path: name for name, photo in complete.items() if not photo.split}
    scored = {path for path, name in free.items() if photos[name].result.name in usual}
    if len(scored) < 2:  # no group would fit
        return {}
    groups = sorted(groups_of(list(free), len(scored)), key=lambda group: group[0] not in scored)
    scored = set(first_of(groups, len(scored), len(free) // 2))
    return {
        name: replace(photos[name], split="val" if path in scored else "train") for path, name in free.items()
    }


def _record(photos: Photos, said: Said, threshold: float | None, own: dict[int, float]) -> bytes:
    recorded = []
    for name, photo in photos.items():
        if (size := (photo.result.width, photo.result.height)) in said.sizes_answered(name):
            noes = [box for box in said.by_photo[name].values() if not box.yes and box.size == size]
            closed = said.closed(name) if name in said.complete and said.complete[name].size == size else ()
            recorded.append(
                RecordedPhoto(
                    image_file(photo.result.name),
                    name,
                    str(file_hash(photo.path.resolve())),
                    size,
                    said.imported[name].split if name in said.imported else None,
                    tuple(said.classes[class_id].name for class_id in sorted(closed)),
                    tuple((said.classes[box.class_id].name, box.box) for box in noes),
                )
            )
    classes = [RecordedClass(c.name, c.synonyms, c.descriptions, own.get(i)) for i, c in said.classes.items()]
    return record_bytes(sum(photo.confirmed for photo in photos.values()), classes, recorded, threshold)


def _write(out: OutputFolder, files: dict[str, bytes], photos: list[ExportedPhoto]) -> None:
    out.claim([*files, *(image_file(photo.result.name) for photo in photos)])
    for photo in photos:
        for file, content in image_files(photo.result.name, photo.path, out.root).items():
            out.write(file, content)
    for file, content in files.items():
        out.write(file, content)


def _coco(photos: list[ExportedPhoto], names: list[str]) -> dict[str, bytes]:
    content = coco_with_origins(photos, [image_file(photo.result.name) for photo in photos], names)
    for photo, image in zip(photos, content["images"], strict=True):
        image["complete"] = photo.complete
    return {COCO_FILE: (json.dumps(content) + "\n").encode()}


def _yolo(photos: list[ExportedPhoto], names: list[str]) -> dict[str, bytes]:
    """A trainer takes a listed photo's unmarked objects for background, so it gets only complete ones."""
    label_files(photo.result.name for photo in photos)  # refuses a.jpg beside a.png
    confirmed = [
        replace(p.result, detections=p.result.detections[: p.confirmed])
        for p in photos
        if p.confirmed or p.complete
    ]
    guessed = [
        replace(p.result, detections=rest) for p in photos if (rest := p.result.detections[p.confirmed :])
    ]
    moved = {
        SUGGESTED + file.removeprefix(LABELS): rows
        for file, rows in yolo_files(guessed, names).items()
        if file.startswith(LABELS)
    }
    splits = splits_of_photos([photo for photo in photos if photo.complete])
    splits["partial"] = [photo.result.name for photo in photos if not photo.complete]
    return yolo_files(confirmed, names, splits) | moved
