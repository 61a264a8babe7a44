"""Telling from a path's content whether it is a labelled dataset, and in which format."""

from pathlib import Path
from typing import Literal

from vocal.formats.datasets.own.coco import lists_images
from vocal.formats.datasets.own.photo_index import stem_key
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.own.voc import is_annotation
from vocal.formats.datasets.own.yolo import class_names
from vocal.formats.datasets.tables import Dataset
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.params import DataParams
from vocal.support.errors import VocalError
from vocal.support.files import files_under

Format = Literal["coco", "yolo", "voc"]


def find_dataset(
    path: Path, form: Format | None = None, annotations: Path | None = None
) -> DataParams | None:
    """`path` is the dataset's folder, its COCO file or its `data.yaml`. None for a folder without labels."""
    root = path
    if path.is_file():
        if path.suffix.lower() not in (".json", ".yaml", ".yml"):
            raise VocalError(f"{path}: a dataset is a folder, a COCO file or a data.yaml")
        root, form = path.absolute().parent, "coco" if path.suffix.lower() == ".json" else "yolo"
        annotations = path.absolute() if form == "coco" else annotations
        if not files_under(root, PHOTO_SUFFIXES):  # as in annotations/train.json
            root = root.parent
    elif not path.is_dir():
        raise VocalError(f"{path} is not a folder")
    found = [form] if form else _formats_in(root / (annotations or ""), root)
    if len(found) > 1:
        raise VocalError(
            f"{path} has labels in several formats ({', '.join(found)}); name its COCO file or its "
            "data.yaml, or for `vocal evaluate` give --format"
        )
    return DataParams(dataset="yours", format=found[0], root=root, annotations=annotations) if found else None


def read_for_scoring(
    path: Path, form: Format | None, annotations: Path | None, needs_training: bool
) -> Dataset:
    """Split by photo, and in the same way whatever is drawn from it, so that runs can be compared."""
    if not (params := find_dataset(path, form, annotations)):
        raise VocalError(f"{path} holds no labels in COCO's, YOLO's or Pascal VOC's format")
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
        return ["coco"]
    stems = {stem_key(photo.name) for photo in files_under(root, PHOTO_SUFFIXES)}
    beside = {
        suffix: [p for p in files_under(scope, (suffix,)) if stem_key(p.stem) in stems]
        for suffix in (".txt", ".xml")
    }
    found: dict[Format, bool] = {
        "coco": any(map(lists_images, files_under(scope, (".json",)))),
        "yolo": bool(
            beside[".txt"] and (class_names(root) or "labels" in beside[".txt"][0].relative_to(root).parts)
        ),
        "voc": any(map(is_annotation, beside[".xml"])),
    }
    return [form for form, present in found.items() if present]
