"""`taught.json`: the answers that a COCO or YOLO export has no place for, for a new project to take."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from vocal.support.errors import VocalError
from vocal.support.files import files_under, read_json
from vocal.teach.records import Corners, Size, Split

RECORD_FILE, _VERSION = "taught.json", 2
_Threshold = Annotated[float, msgspec.Meta(ge=0, le=1)]


class RecordedClass(msgspec.Struct, omit_defaults=True):
    name: str
    synonyms: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()
    threshold: _Threshold | None = None


class RecordedPhoto(msgspec.Struct, omit_defaults=True):
    file: str  # its copy, from the record's folder
    original: str  # in the project's photos
    hash: str  # of the original, which the copy may differ from
    size: Size
    split: Split | None = None
    complete_for: tuple[str, ...] = ()
    noes: tuple[tuple[str, Corners], ...] = ()


class ExportRecord(msgspec.Struct):
    kind: Literal["VOCAL export"]
    version: int
    confirmed: int  # boxes, which are in the dataset's own files alone, where they may be edited
    classes: list[RecordedClass]
    photos: list[RecordedPhoto]
    threshold: _Threshold | None = None  # version 1 has none, here or for a class


class _Header(msgspec.Struct):
    kind: object = None
    version: int = 0


def record_bytes(
    confirmed: int, classes: list[RecordedClass], photos: list[RecordedPhoto], threshold: float | None
) -> bytes:
    record = ExportRecord("VOCAL export", _VERSION, confirmed, classes, photos, threshold)
    return msgspec.json.encode(record) + b"\n"


def find_record(dataset: Path) -> tuple[Path, ExportRecord] | None:
    """With its folder. `dataset` is an unpacked export, or its label file."""
    paths = [dataset.with_name(RECORD_FILE)] if dataset.is_file() else files_under(dataset, (RECORD_FILE,))
    paths = [path for path in paths if path.name == RECORD_FILE and path.is_file()]
    if len(paths) > 1:
        raise VocalError(f"{dataset} holds several exports; name one, such as {paths[0].parent}")
    if not paths or (header := read_json(paths[0], _Header)).kind != "VOCAL export":
        return None
    if header.version > _VERSION:
        raise VocalError(f"{paths[0]}: format {header.version}, but this VOCAL reads {_VERSION}; upgrade it")
    record = read_json(paths[0], ExportRecord)
    used = {name for photo in record.photos for name in (*photo.complete_for, *(n for n, _ in photo.noes))}
    if unknown := used - {entry.name for entry in record.classes}:
        raise VocalError(f"{paths[0]}: {min(unknown)} is not among its classes")
    if odd := next((photo for photo in record.photos if min(photo.size) < 1), None):
        raise VocalError(f"{paths[0]}: {odd.file} has the size {odd.size[0]} x {odd.size[1]}")
    return paths[0].parent, record
