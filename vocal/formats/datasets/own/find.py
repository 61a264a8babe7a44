"""Telling from a path's content whether it is a labelled dataset, and in which format."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from vocal.formats.datasets.own.coco import lists_images
from vocal.formats.datasets.own.photo_index import PhotoIndex, parts_of
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.own.voc import root_tag
from vocal.formats.datasets.own.yolo_settings import NAME_LISTS, YAML, read_settings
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
        if path.suffix.lower() not in (".json", *YAML):
            raise VocalError(f"{path}: a dataset is a folder, a COCO file or a data.yaml")
        root, form = path.absolute().parent, "coco" if path.suffix.lower() == ".json" else "yolo"
        annotations = path.absolute() if form == "coco" else annotations or path.absolute()
        if form == "yolo":
            root = read_settings(path.absolute()).dataset_root()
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
        return ["yolo" if scope.suffix.lower() in YAML else "coco"]
    photos, tags = PhotoIndex(root), set()
    for path in files_under(scope, (".xml",)):
        with suppress(() if photos.knows(path.name) else VocalError):  # type: ignore[arg-type]
            tags.add(root_tag(path))
        if "annotation" in tags:
            break
    texts = [path for path in files_under(scope, (".txt",)) if photos.knows(path.name)]
    found: dict[Format, bool] = {
        "coco": any(map(lists_images, files_under(scope, (".json",)))),
        "yolo": bool(texts)
        and (
            any("labels" in parts_of(path)[len(parts_of(root)) :] for path in texts)
            or any(read_settings(path).names for path in files_under(root, YAML + NAME_LISTS))
        ),
        "voc": "annotation" in tags,
    }
    if "annotations" in tags and not any(found.values()):
        raise VocalError(f"{scope} has labels in CVAT's own XML; export them as COCO, YOLO or Pascal VOC")
    return [form for form, present in found.items() if present]
