"""What the user leaves with: a bank, and a dataset that tells confirmed boxes from suggested ones."""

import json
import shlex
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.exports import LABELS, coco_content, label_files, yolo_files
from vocal.formats.portable_names import portable_names
from vocal.formats.yolo_images import image_file, image_files
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.outputs import OutputFolder
from vocal.teach.answers import Said
from vocal.teach.photo_set import PhotoSet
from vocal.teach.session import Session

COCO_FILE, SUGGESTED = "annotations.json", "suggested"
_writing = threading.Lock()


@dataclass(frozen=True)
class _Photo:
    path: Path
    confirmed: PhotoResult
    suggested: PhotoResult
    complete: bool


def bank(session: Session) -> dict[str, Any]:
    (trainer, fit), project = session.current(), session.project
    if trainer.backlog:
        raise VocalError(
            f"the detector has yet to learn from {trainer.backlog} answered photos; try again then"
        )
    path = project.save_bank(fit.detector)
    words = ["vocal", "detect", project.photo_set.root, "--bank", path]
    words += ["--checkpoint", session.networks.checkpoint] if session.networks.checkpoint else []
    return {"path": str(path), "command": shlex.join(map(str, words))}


def dataset(session: Session, form: str) -> dict[str, Any]:
    """Suggestions are those above the slider, in the photos that have been analysed."""
    (trainer, fit), project = session.current(), session.project
    threshold = fit.detector.threshold if project.answers.threshold is None else project.answers.threshold
    portable, names = portable_names(project.photo_set.names), [one.name for one in fit.said.classes.values()]
    photos = _photos(
        project.photo_set, portable, fit.said, lambda name: trainer.found_in(name, fit, threshold)
    )
    files, out = (_coco if form == "coco" else _yolo)(photos, names), project.folder / form
    # The answers are no part of the run, or each export would leave another copy of the photos.
    moved = _write(out, digest(names, threshold, sorted(portable)), files, photos)
    waiting = set(project.photo_set.names) - trainer.analysed - project.photo_set.faults.keys()
    return {
        "path": str(out),
        "moved": moved,
        "confirmed": sum(len(photo.confirmed.detections) for photo in photos),
        "suggested": sum(len(photo.suggested.detections) for photo in photos),
        "unanalysed": len(waiting),
        "leftOut": len(project.problems()),
    }


def _photos(
    photo_set: PhotoSet, portable: dict[str, str], said: Said, suggestions: Callable[[str], list[Detection]]
) -> list[_Photo]:
    photos = []
    for name in photo_set.names:
        found = suggestions(name)
        if (found or name in said.by_photo) and (size := photo_set.size(name)):
            boxes = [box for box in said.by_photo.get(name, {}).values() if box.yes and box.size == size]
            confirmed = [Detection(said.classes[box.class_id].name, 1.0, box.box) for box in boxes]
            complete = said.is_complete(name) and said.complete[name].size == size
            if found or confirmed or complete:
                result = PhotoResult(portable[name], *size, confirmed)
                photos.append(
                    _Photo(photo_set.path(name), result, replace(result, detections=found), complete)
                )
    if not photos:
        raise VocalError("there is no box to export yet")
    return photos


def _write(folder: Path, run: str, files: dict[str, bytes], photos: list[_Photo]) -> str:
    with _writing:  # the project's lock keeps other processes out
        out = OutputFolder(folder, "teach")
        out.claim([*files, *(image_file(photo.confirmed.name) for photo in photos)])
        out.begin(run)
        for photo in photos:
            for file, content in image_files(photo.confirmed.name, photo.path, folder).items():
                out.write(file, content)
        for file, content in files.items():
            out.write(file, content)
        out.remove_unwritten()
        return out.finish()


def _coco(photos: list[_Photo], names: list[str]) -> dict[str, bytes]:
    """CVAT shows `attributes` beside each box."""
    both = [
        replace(
            p.confirmed,
            name=image_file(p.confirmed.name),
            detections=p.confirmed.detections + p.suggested.detections,
        )
        for p in photos
    ]
    content, rows = coco_content(both, names), []
    content["info"] = {"description": "Boxes that are not confirmed are model-labelled by VOCAL"}
    for photo, image in zip(photos, content["images"], strict=True):
        image["complete"] = photo.complete
        rows += [True] * len(photo.confirmed.detections) + [False] * len(photo.suggested.detections)
    for annotation, confirmed in zip(content["annotations"], rows, strict=True):
        annotation["attributes"] = {"confirmed": confirmed}
        if confirmed:
            del annotation["score"]
    return {COCO_FILE: (json.dumps(content) + "\n").encode()}


def _yolo(photos: list[_Photo], names: list[str]) -> dict[str, bytes]:
    """A trainer takes a listed photo's unmarked objects for background, so only answered ones are listed."""
    label_files(photo.confirmed.name for photo in photos)  # refuses a.jpg beside a.png
    confirmed = [photo.confirmed for photo in photos if photo.confirmed.detections or photo.complete]
    guesses = yolo_files([photo.suggested for photo in photos if photo.suggested.detections], names)
    moved = {
        SUGGESTED + file.removeprefix(LABELS): rows
        for file, rows in guesses.items()
        if file.startswith(LABELS)
    }
    return yolo_files(confirmed, names) | moved
