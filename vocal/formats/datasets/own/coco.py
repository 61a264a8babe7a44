"""COCO's JSON, as labelling tools export it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from vocal.formats.datasets.coco_format import Annotation, Category, Instances, Photo, Side, refuse_repeats
from vocal.formats.datasets.own.json_kind import holds_captions, json_files
from vocal.formats.datasets.own.labels import Labels
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.shapes import Point, bbox_around, is_set, numbers, pairs, rectangle
from vocal.formats.datasets.tables import CAPTIONS
from vocal.formats.photos import upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under, read_json

_Id = int | str


class _Category(msgspec.Struct):
    id: _Id
    name: str
    supercategory: Any = None
    synonyms: list[str] = []


class _Photo(msgspec.Struct):
    id: _Id
    file_name: str
    width: Side | None = None
    height: Side | None = None
    neg_category_ids: list[_Id] | None = None
    not_exhaustive_category_ids: list[_Id] | None = None
    complete: bool | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = msgspec.Raw()
    attributes: Any = None
    difficult: Any = None
    ignore: Any = None

    def attribute(self, name: str) -> Any:
        return self.attributes.get(name) if isinstance(self.attributes, dict) else None

    @property
    def is_difficult(self) -> bool:
        """As the converters from Pascal VOC write it."""
        return any(
            flag and is_set(flag) for flag in (self.difficult, self.ignore, self.attribute("difficult"))
        )


class _File(msgspec.Struct):
    images: list[_Photo]
    annotations: list[_Annotation]
    categories: list[_Category]


class _Caption(msgspec.Struct):
    image_id: _Id
    caption: str = ""


class _Captions(msgspec.Struct):
    images: list[_Photo]
    annotations: list[_Caption]


def read_coco(scope: Path, photos: PhotoIndex) -> Labels:
    """Other JSON files are passed over."""
    files, labels = {path: read_json(path, _File) for path in json_files(scope, "coco")}, Labels()
    _drop_guesses(scope, list(files.values()))
    _count_masks_as_objects(scope, list(files.values()))
    for path, file in files.items():
        if file.images or file.annotations or not any(other.images for other in files.values()):
            labels.add(path, content := _converted(path, file, photos, labels.unboxed))
            labels.name_lists.append([category.name for category in content.categories])
            for photo in content.images:
                labels.claim(Path(photo.file_name), path)
    return labels


def _drop_guesses(scope: Path, files: list[_File]) -> None:
    """A photo with nothing else is not labelled yet, unless it is marked complete."""
    count = 0
    for file in files:
        guessed = [str(a.image_id) for a in file.annotations if a.attribute("confirmed") is False]
        file.annotations = [a for a in file.annotations if a.attribute("confirmed") is not False]
        unlabelled = set(guessed) - {str(a.image_id) for a in file.annotations}
        for photo in file.images:
            if str(photo.id) in unlabelled and photo.complete is None:
                photo.complete = False
        count += len(guessed)
    if count and not any(file.annotations for file in files):
        raise VocalError(f"{scope}: none of its {count} boxes is confirmed; they are a model's guesses")
    if count:
        warn(f"{scope}: left out {count} boxes that are not confirmed")


def _count_masks_as_objects(scope: Path, files: list[_File]) -> None:
    """CVAT writes any mask as a crowd. Its `occluded` shows that, as does a class of nothing but crowds."""
    named = []
    for file in files:
        name_of = {str(category.id): category.name for category in file.categories}
        named += [(name_of.get(str(a.category_id), ""), a) for a in file.annotations]
    with_objects, changed = {name for name, a in named if not a.iscrowd}, set()
    for name, annotation in named:
        if annotation.iscrowd and (name not in with_objects or annotation.attribute("occluded") is not None):
            annotation.iscrowd = False
            changed.add(name)
    if changed:
        warn(f"{scope}: the `iscrowd` boxes of {abridge(sorted(changed))} are taken for masks of objects")


def _converted(path: Path, file: _File, photos: PhotoIndex, unboxed: dict[Path, list[str]]) -> Instances:
    image_of = _numbered(path, "image", [photo.id for photo in file.images])
    class_of = _numbered(path, "category", [category.id for category in file.categories])

    def number(known: dict[str, int], id_: _Id, field: str) -> int:
        if str(id_) not in known:
            raise VocalError(f"{path}: an annotation has {field} {id_!r}, which is not listed")
        return known[str(id_)]

    def classes(ids: list[_Id] | None) -> list[int] | None:
        return None if ids is None else [class_of[id_] for id_ in map(str, ids) if id_ in class_of]

    content = Instances([], [], [])
    for photo in file.images:
        found = photos.find(photo.file_name, path) or path.parent / photo.file_name.replace("\\", "/")
        width, height = (photo.width, photo.height) if photo.width and photo.height else upright_size(found)
        federated = classes(photo.neg_category_ids), classes(photo.not_exhaustive_category_ids)
        image_id = image_of[str(photo.id)]
        content.images.append(Photo(image_id, width, height, str(found), None, *federated, photo.complete))
    path_of = {photo.id: Path(photo.file_name) for photo in content.images}
    name_of = {class_of[str(category.id)]: category.name for category in file.categories}
    for a in file.annotations:
        ids = number(image_of, a.image_id, "image_id"), number(class_of, a.category_id, "category_id")
        if bbox := _bbox(a, f"{path}: image {a.image_id}"):
            ignored = bool(a.iscrowd) or a.is_difficult
            content.annotations.append(
                Annotation(*ids, bbox, a.area and abs(a.area), ignored, a.segmentation)
            )
        else:
            unboxed.setdefault(path_of[ids[0]], []).append(name_of[ids[1]])
    if flipped := {str(a.image_id) for a in file.annotations if a.bbox and min(a.bbox[2:]) < 0}:
        names = [photo.file_name for photo in file.images if str(photo.id) in flipped]
        warn(f"{path}: boxes with a negative side are read as drawn backwards, in {abridge(names)}")
    # Roboflow lists the project first, as a category that is the parent of the others and has no box.
    used = {str(annotation.category_id) for annotation in file.annotations}
    parents = {str(category.supercategory) for category in file.categories}
    content.categories = [
        Category(class_of[str(c.id)], c.name, c.synonyms)
        for c in file.categories
        if str(c.id) in used or c.name not in parents or c.supercategory not in (None, "", "none")
    ]
    return content


def _bbox(annotation: _Annotation, place: str) -> tuple[float, float, float, float] | None:
    """The upright box: the stated one, or that around a turned one or an outline."""
    if not annotation.bbox:
        outline = _outline(annotation, place)
        return bbox_around(outline) if outline else None
    if len(annotation.bbox) != 4:
        raise VocalError(f"{place}: bbox {annotation.bbox[:9]} is not [x, y, width, height]")
    x, y, width, height = annotation.bbox
    rotation = annotation.attribute("rotation")
    # CVAT states a turned rectangle as it was before the turn. The box of a mask has the turn in it.
    if rotation and not bytes(annotation.segmentation).startswith(b"{"):
        (degrees,) = numbers([str(rotation)], f"{place}: rotation")
        outline = _outline(annotation, place) if degrees else []
        is_slanted = len({point[0] for point in outline}) > 2
        return bbox_around(outline if is_slanted else rectangle(x, y, x + width, y + height, degrees))
    return min(x, x + width), min(y, y + height), abs(width), abs(height)


def _outline(annotation: _Annotation, place: str) -> list[Point]:
    """The points of its polygons."""
    try:
        polygons = msgspec.json.decode(
            annotation.segmentation or b"null", type=list[list[float]] | dict | None
        )
    except msgspec.DecodeError as error:
        raise VocalError(f"{place}: segmentation: {error}") from None
    return [point for polygon in polygons for point in pairs(polygon)] if isinstance(polygons, list) else []


def _numbered(path: Path, kind: str, ids: Sequence[_Id]) -> dict[str, int]:
    """Ids may be any text. Those that are all numbers keep their values, and so their order."""
    refuse_repeats(path, kind, texts := list(map(str, ids)))
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts)
    return {text: int(text) if whole else position for position, text in enumerate(texts)}


def read_captions(root: Path, photos: PhotoIndex, images: pl.DataFrame) -> pl.DataFrame:
    """From the files in COCO's caption format that have "caption" in their name."""
    image_of = dict(images.select("path", "image_id").iter_rows())

    def rows(path: Path) -> Iterator[tuple[int, str]]:
        content = read_json(path, _Captions)
        found = {str(image.id): photos.find(image.file_name, path) for image in content.images}
        for caption in content.annotations:
            photo = found.get(str(caption.image_id))
            if photo and str(photo.absolute()) in image_of and caption.caption.strip():
                yield image_of[str(photo.absolute())], " ".join(caption.caption.split())

    files = filter(holds_captions, files_under(root, (".json",)))
    return pl.DataFrame([row for path in files for row in rows(path)], schema=CAPTIONS, orient="row")
