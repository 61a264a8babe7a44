"""Label Studio's own exports, JSON and JSON-MIN: a list of tasks, each with its annotations."""

import base64
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from vocal.formats.datasets.own.json_kind import json_files
from vocal.formats.datasets.own.label_studio_min import tasks_of
from vocal.formats.datasets.own.label_studio_regions import shapes_of
from vocal.formats.datasets.own.labels import LabelledPhoto, Labels
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.photos import PHOTO_SUFFIXES, upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import read_json

# A project's folder, a signature, and the scheme with any password.
_SERVER_PARTS = re.compile(r"^[^?]*/upload/(\d+/)?(?=[^/?]+(\?|$))|\?(?!d=).*|^\w+://([^/]*@)?")
_STORED_AT = re.compile(r"[?&](filepath|fileuri)=([^&]+)")  # where Label Studio passes on a stored file


class _Result(msgspec.Struct):
    value: dict[str, Any] = {}  # a relation has none
    to_name: str = ""
    original_width: float | None = None
    original_height: float | None = None

    @property
    def stated_size(self) -> dict[str, float | None]:
        return {"original_width": self.original_width, "original_height": self.original_height}


class _Annotation(msgspec.Struct):
    result: list[_Result] | None = None
    was_cancelled: bool | None = None
    skipped: bool | None = None
    ground_truth: bool | None = None
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []  # their name before version 1


def read_label_studio(scope: Path, photos: PhotoIndex) -> Labels:
    """Predictions, drafts and cancelled annotations are no labels."""
    labels, paths = Labels(), json_files(scope, "label-studio")
    for path in paths:
        found, waiting, disputed = [], 0, []
        try:
            for number, task in enumerate(_tasks(path), 1):
                done = [a for a in task.annotations + task.completions if not (a.was_cancelled or a.skipped)]
                if not done:
                    waiting += 1
                    continue
                chosen = max(reversed(done), key=lambda a: (bool(a.ground_truth), a.updated_at or ""))
                results = chosen.result or []
                labels.claim(photo := _photo(task, results, path, number, photos), path)
                size = _size(photo, results)
                values = (one.value | one.stated_size for one in results)
                found.append(LabelledPhoto(photo, size, shapes_of(values, size), complete=True))
                disputed += [photo.name] * (len(done) > 1)
        except msgspec.ValidationError as error:
            raise VocalError(f"{path}: a task is not as Label Studio writes it: {error}") from None
        if waiting:
            warn(f"{path}: left out {waiting} tasks that are not annotated; predictions do not count")
        if disputed:
            warn(f"{path}: of several annotations, the ground truth or the last counts: {abridge(disputed)}")
        labels.name_lists.append([shape.name for photo in found for shape in photo.shapes if shape.points])
        labels.add_photos(path, found)
    if paths and not labels.parts:
        raise VocalError(f"{scope}: no photo is labelled yet")
    return labels


def _tasks(path: Path) -> list[_Task]:
    content: Any = read_json(path, list[dict[str, Any]] | dict[str, Any])  # type: ignore[arg-type]
    records = content if isinstance(content, list) else [content]
    tasks = [record for record in records if "annotation_id" not in record]
    tasks += tasks_of([record for record in records if "annotation_id" in record], path)
    return msgspec.convert(tasks, list[_Task], strict=False)


def _stated_path(address: str) -> str:
    if found := _STORED_AT.search(address):
        address = unquote(found[2])
        if found[1] == "filepath":
            address = f"/{address}"
        elif "://" not in address:
            with suppress(ValueError):
                address = base64.urlsafe_b64decode(f"{address}==").decode()
    return _SERVER_PARTS.sub("", address)


def _photo(task: _Task, results: list[_Result], path: Path, number: int, photos: PhotoIndex) -> Path:
    """The export does not say which key of a task's data was shown."""
    texts = {key: _stated_path(text) for key, text in task.data.items() if isinstance(text, str)}
    names = {
        key: text for key, text in texts.items() if key == "image" or text.lower().endswith(PHOTO_SUFFIXES)
    }
    shown = {names[result.to_name] for result in results if result.to_name in names} or set(names.values())
    found = {photo for name in shown if (photo := photos.find(name, path))}
    if not shown or len(found) > 1:
        raise VocalError(f"{path}: task {number} must have one photo, and has {len(found)}")
    if not found:
        raise VocalError(f"{path}: there is no photo {min(shown)} under {photos.root}")
    return found.pop()


def _size(photo: Path, results: list[_Result]) -> tuple[int, int]:
    """The photo's own, since shares fit any; the stated one only shows whether it was labelled unturned."""
    width, height = upright_size(photo)
    unturned = any((result.original_width, result.original_height) == (height, width) for result in results)
    return (height, width) if unturned else (width, height)
