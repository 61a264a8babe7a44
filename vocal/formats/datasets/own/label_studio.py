"""Label Studio's own exports, JSON and JSON-MIN: a list of tasks, each with its annotations."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from vocal.formats.datasets.own.json_kind import json_files
from vocal.formats.datasets.own.labels import LabelledPhoto, Labels
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.shapes import Point, Shape, ellipse, rectangle
from vocal.formats.photos import PHOTO_SUFFIXES, upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import read_json

_SERVER_PARTS = re.compile(r"^[^?]*/upload/(\d+/)?(?=[^/]+$)|\?(?!d=).*")  # a project's folder, a signature


class _Geometry(msgspec.Struct, frozen=True, rename="camel"):
    """In percent of the photo's sides."""

    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = None
    radius_y: float | None = None
    rotation: float | None = None
    points: tuple[Point, ...] = ()


class _Result(msgspec.Struct):
    value: dict[str, Any] = {}  # a relation has none
    to_name: str = ""
    original_width: float | None = None
    original_height: float | None = None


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
                found.append(LabelledPhoto(photo, size, list(_shapes(results, size)), complete=True))
                disputed += [photo.name] * (len(done) > 1)
        except msgspec.ValidationError as error:
            raise VocalError(f"{path}: a task is not as Label Studio writes it: {error}") from None
        if waiting:
            warn(f"{path}: left out {waiting} tasks that are not annotated; predictions do not count")
        if disputed:
            warn(f"{path}: of several annotations, the ground truth or the last counts: {abridge(disputed)}")
        labels.name_lists.append([shape.name for photo in found for shape in photo.shapes if shape.name])
        labels.add_photos(path, found)
    if paths and not labels.parts:
        raise VocalError(f"{scope}: no photo is labelled yet")
    return labels


def _tasks(path: Path) -> list[_Task]:
    content: Any = read_json(path, list[dict[str, Any]] | dict[str, Any])  # type: ignore[arg-type]
    tasks: dict[str, dict[str, Any]] = {}
    for position, record in enumerate(content if isinstance(content, list) else [content]):
        if "annotation_id" not in record:
            tasks[f"at {position}"] = record
            continue
        # JSON-MIN has a record an annotation, with the task's data and the regions side by side.
        task = tasks.setdefault(str(record.get("id", position)), {"data": record, "annotations": []})
        values = [value for listed in record.values() if isinstance(listed, list) for value in listed]
        results = [value | {"value": value} for value in values if isinstance(value, dict)]
        if record["annotation_id"] is not None:
            task["annotations"].append({"result": results, "updated_at": record.get("updated_at")})
    return msgspec.convert(list(tasks.values()), list[_Task], strict=False)


def _photo(task: _Task, results: list[_Result], path: Path, number: int, photos: PhotoIndex) -> Path:
    """The export does not say which key of a task's data was shown."""
    texts = {key: _SERVER_PARTS.sub("", text) for key, text in task.data.items() if isinstance(text, str)}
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


def _shapes(results: list[_Result], size: tuple[int, int]) -> Iterator[Shape]:
    """Where a region's outline and its labels are separate results, each repeats the outline."""
    regions: dict[_Geometry, list[dict[str, Any]]] = {}
    for result in results:
        regions.setdefault(msgspec.convert(result.value, _Geometry, strict=False), []).append(result.value)
    for geometry, values in regions.items():
        names, points = _listed(values, "labels") or _listed(values, "choices"), _points(geometry, *size)
        if points and not names:
            yield Shape("")
        yield from (Shape(name, points) for name in names)


def _listed(values: list[dict[str, Any]], ending: str) -> list[str]:
    lists = [listed for value in values for key, listed in value.items() if key.endswith(ending)]
    return list(dict.fromkeys(name for names in msgspec.convert(lists, list[list[str]]) for name in names))


def _points(region: _Geometry, width: int, height: int) -> list[Point]:
    """`image_rotation` only turns the view. A rectangle turns about its first corner, in pixels."""
    if region.x is None or region.y is None:
        return [(x * width / 100, y * height / 100) for x, y in region.points]
    x, y, degrees = region.x * width / 100, region.y * height / 100, region.rotation or 0
    if region.radius_x is not None and region.radius_y is not None:
        return ellipse(x, y, region.radius_x * width / 100, region.radius_y * height / 100, degrees)
    if region.width is None or region.height is None:  # a keypoint
        return []
    return rectangle(x, y, x + region.width * width / 100, y + region.height * height / 100, degrees, (x, y))
