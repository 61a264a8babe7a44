"""From `data.root` to a `Dataset`."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from vocal.classes import MAX_CLASSES, ObjectClass, distinct_synonyms, name_key, tidy_name
from vocal.formats.datasets.coco_format import Category, Part, Photo, read_coco_format
from vocal.formats.datasets.own.coco import coco_parts, read_captions
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.roles import assign_roles
from vocal.formats.datasets.own.voc import voc_parts
from vocal.formats.datasets.own.yolo import yolo_parts
from vocal.formats.datasets.split import clipped_boxes
from vocal.formats.datasets.tables import BOXES, Dataset
from vocal.params import DataParams
from vocal.support.errors import VocalError, abridge, warn


def annotation_scope(params: DataParams) -> Path:
    if not params.root.is_dir():
        raise VocalError(f"data.root: {params.root} is not a folder")
    scope = params.root.absolute() / (params.annotations or "")
    if not (scope.is_dir() or (scope.is_file() and params.format == "coco")):
        raise VocalError(f"data.annotations: {scope} is not a folder of annotations, or a COCO file")
    return scope


def read_own_dataset(params: DataParams, seed: int, scoring: bool = True, by_box: bool = True) -> Dataset:
    """Without `scoring`, only the dataset's own split keeps a photo from training.

    With `by_box`, a few photos without a split are each both trained on and scored.
    """
    scope, root, novel = annotation_scope(params), params.root.absolute(), set(map(name_key, params.novel))
    photos = PhotoIndex(root)
    readers = {
        "coco": lambda: coco_parts(scope, photos),
        "yolo": lambda: yolo_parts(scope, root, photos),
        "voc": lambda: voc_parts(scope, photos),
    }
    if not (parts := readers[str(params.format)]()):
        raise VocalError(f"{scope} holds no annotations in the format {params.format}; check data.format")

    def make_class(category: Category) -> ObjectClass:
        name, synonyms = tidy_name(category.name), distinct_synonyms(category.name, category.synonyms)
        return ObjectClass(params.dataset, name, "novel" if name_key(name) in novel else "base", synonyms)

    annotation_of: dict[Path, Path] = {}
    dataset = read_coco_format([_recording(part, annotation_of) for part in parts], make_class)
    names = [entry.name for entry in dataset.vocabulary]
    if len(names) > MAX_CLASSES:
        raise VocalError(f"{scope}: {len(names):,} classes; the limit is {MAX_CLASSES:,}")
    if unknown := sorted(novel - set(map(name_key, names))):
        raise VocalError(f"data.novel: no class is named {abridge(unknown)}; there are {abridge(names, 20)}")

    paths = list(map(Path, dataset.images["path"]))
    roles = assign_roles(paths, annotation_of, root, params.scored_share * scoring, seed, by_box)
    train, scored = zip(*roles, strict=True)
    images = dataset.images.with_columns(train=pl.Series(train), scored=pl.Series(scored))
    boxes = clipped_boxes(dataset.boxes.join(images, on="image_id", maintain_order="left"))
    if dropped := len(dataset.boxes) - len(boxes):
        warn(f"{scope}: skipped {dropped} boxes that are empty or lie outside their photo")
    captions = read_captions(root, photos, images.filter("train"))
    return Dataset(dataset.vocabulary, images, boxes.select(BOXES.names()), captions)


def _recording(part: Part, annotation_of: dict[Path, Path]) -> Part:
    """The same part, noting where each photo is listed and refusing one that is listed twice."""

    def locate(photo: Photo) -> Path:
        if (path := part.locate(photo)) in annotation_of and path.is_file():
            files = " and ".join(map(str, dict.fromkeys([annotation_of[path], part.instances])))
            raise VocalError(
                f"{path.name} is listed twice, in {files}; data.annotations chooses among several"
            )
        annotation_of[path] = part.instances
        return path

    return replace(part, locate=locate)
