"""Telling from a path's content whether it is a labelled dataset, and in which format."""

from contextlib import suppress
from pathlib import Path

from vocal.formats.datasets.own.json_kind import json_kind
from vocal.formats.datasets.own.photo_index import PhotoIndex, parts_of
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.own.unpack import unpacked
from vocal.formats.datasets.own.unread import FORMATS_READ
from vocal.formats.datasets.own.xml_file import read_xml
from vocal.formats.datasets.own.yolo_settings import NAME_LISTS, YAML, read_settings
from vocal.formats.datasets.tables import Dataset
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.params import DataParams, DatasetFormat
from vocal.support.errors import VocalError, warn
from vocal.support.files import files_under

Format = DatasetFormat

_XML_ROOTS: dict[str, Format] = {"annotation": "voc", "annotations": "cvat"}
_FOR_TRAINERS = {"coco", "yolo", "voc"}


def find_dataset(
    path: Path, form: Format | None = None, annotations: Path | None = None
) -> DataParams | None:
    """`path` is the dataset's folder or ZIP file, its one label file, or its `data.yaml`.

    None for a folder without labels.
    """
    root = unpacked(path)
    if root.is_file():
        if path.suffix.lower() not in (".json", ".xml", *YAML):
            raise VocalError(f"{path}: a dataset is a folder, a ZIP file, a JSON or XML file, or a data.yaml")
        if path.suffix.lower() in YAML:
            root, form = read_settings(path.absolute()).dataset_root(), "yolo"
            annotations = annotations or path.absolute()
        else:
            root, annotations = path.absolute().parent, path.absolute()
        if not files_under(root, PHOTO_SUFFIXES):  # as in annotations/train.json
            root = root.parent
    elif not root.is_dir():
        raise VocalError(f"{path} is not a folder")
    found = [form] if form else _formats_in(unpacked(root / (annotations or "")), root)
    # A labelling tool's own files often stay beside the export that was made from them.
    if len(found) > 1 and len(exports := [one for one in found if one in _FOR_TRAINERS]) == 1:
        warn(f"{path} has labels in several formats ({', '.join(found)}); those in {exports[0]} are used")
        found = exports
    if len(found) > 1:
        raise VocalError(
            f"{path} has labels in several formats ({', '.join(found)}); name its label file or its "
            "data.yaml, or for `vocal evaluate` give --format"
        )
    return DataParams(dataset="yours", format=found[0], root=root, annotations=annotations) if found else None


def read_for_scoring(
    path: Path, form: Format | None, annotations: Path | None, needs_training: bool
) -> Dataset:
    """Split by photo, and in the same way whatever is drawn from it, so that runs can be compared."""
    if not (params := find_dataset(path, form, annotations)):
        raise VocalError(f"{path} holds no labels in a format that is read: {FORMATS_READ}")
    dataset = read_own_dataset(params, 0, by_box=False)
    boxes = dataset.boxes.filter(crowd=False).join(dataset.images, on="image_id")
    if not boxes["scored"].any():
        raise VocalError(
            f"{path}: no scored photo has a box; it needs labelled photos besides those for training"
        )
    if needs_training and not boxes["train"].any():
        raise VocalError(f"{path}: no training photo has a box; --shots 0 scores the names alone")
    return dataset


def _formats_in(scope: Path, root: Path) -> list[Format]:
    if scope.is_file():
        return [_format_of(scope)]
    photos, found = PhotoIndex(root), set(map(json_kind, files_under(scope, (".json",))))
    for path in files_under(scope, (".xml",)):
        may_be_labels = photos.knows(path.name) or path.stem.lower() == "annotations"
        with suppress(() if may_be_labels else VocalError):  # type: ignore[arg-type]
            found.add(_XML_ROOTS.get(read_xml(path).tag))
        if "voc" in found:
            break
    texts = [path for path in files_under(scope, (".txt",)) if photos.knows(path.name)]
    if texts and (
        any("labels" in parts_of(path)[len(parts_of(root)) :] for path in texts)
        or any(read_settings(path).names for path in files_under(root, YAML + NAME_LISTS))
    ):
        found.add("yolo")
    return sorted(form for form in found if form)


def _format_of(file: Path) -> Format:
    if file.suffix.lower() in YAML:
        return "yolo"
    form = _XML_ROOTS.get(read_xml(file).tag) if file.suffix.lower() == ".xml" else json_kind(file)
    if form == "voc":
        raise VocalError(f"{file} labels one photo; give the dataset's folder")
    if not form:
        raise VocalError(f"{file} is in none of the formats that are read: {FORMATS_READ}")
    return form
