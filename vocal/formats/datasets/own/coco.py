"""COCO's JSON, as labelling tools export it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from vocal.formats.datasets.coco_format import Annotation, Category, Instances, Photo, Side, refuse_repeats
from vocal.formats.datasets.own.labels import Labels
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.tables import CAPTIONS
from vocal.formats.photos import upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under, read_json

_Id = int | str


class _Outline(msgspec.Struct):
    images: msgspec.Raw = msgspec.Raw()
    annotations: msgspec.Raw = msgspec.Raw()
    categories: msgspec.Raw = msgspec.Raw()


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


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = msgspec.Raw()
    attributes: Any = None

    def attribute(self, name: str) -> Any:
        return self.attributes.get(name) if isinstance(self.attributes, dict) else None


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
    paths = [scope] if scope.is_file() else filter(lists_images, files_under(scope, (".json",)))
    files, labels = {path: read_json(path, _File) for path in paths}, Labels()
    _drop_guesses(scope, list(files.values()))
    _count_masks_as_objects(scope, list(files.values()))
    for path, file in files.items():
        if file.images or file.annotations or not any(other.images for other in files.values()):
            labels.add(path, content := _converted(path, file, photos))
            labels.name_lists.append([category.name for category in content.categories])
            for photo in content.images:
                labels.claim(Path(photo.file_name), path)
    return labels


def _drop_guesses(scope: Path, files: list[_File]) -> None:
    """A photo with nothing else goes too: it would pass for one that shows none of the classes."""
    count = 0
    for file in files:
        guessed = [str(a.image_id) for a in file.annotations if a.attribute("confirmed") is False]
        file.annotations = [a for a in file.annotations if a.attribute("confirmed") is not False]
        unlabelled = set(guessed) - {str(a.image_id) for a in file.annotations}
        file.images = [photo for photo in file.images if str(photo.id) not in unlabelled]
        count += len(guessed)
    if count and not any(file.annotations for file in files):
        raise VocalError(f"{scope}: none of its {count} boxes is confirmed; they are a model's guesses")
    if count:
        warn(f"{scope}: left out {count} boxes that are not confirmed, and the photos that have no others")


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


def _converted(path: Path, file: _File, photos: PhotoIndex) -> Instances:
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
        content.images.append(Photo(image_of[str(photo.id)], width, height, str(found), None, *federated))
    for a in file.annotations:
        (x, y, w, h), area = a.bbox, a.area and abs(a.area)
        ids = number(image_of, a.image_id, "image_id"), number(class_of, a.category_id, "category_id")
        bbox = min(x, x + w), min(y, y + h), abs(w), abs(h)
        content.annotations.append(Annotation(*ids, bbox, area, bool(a.iscrowd), a.segmentation))
    if flipped := {str(a.image_id) for a in file.annotations if min(a.bbox[2:]) < 0}:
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


def _numbered(path: Path, kind: str, ids: Sequence[_Id]) -> dict[str, int]:
    """Ids may be any text. Those that are all numbers keep their values, and so their order."""
    refuse_repeats(path, kind, texts := list(map(str, ids)))
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts)
    return {text: int(text) if whole else position for position, text in enumerate(texts)}


def lists_images(path: Path) -> bool:
    """Whether a JSON file is COCO's kind with boxes. Label Studio's notes.json has categories alone."""
    outline: Any = read_json(path, _Outline | list[msgspec.Raw])  # type: ignore[arg-type]
    return (
        isinstance(outline, _Outline)
        and bool(outline.images or (outline.categories and outline.annotations))
        and not _holds_captions(path)
    )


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

    files = filter(_holds_captions, files_under(root, (".json",)))
    return pl.DataFrame([row for path in files for row in rows(path)], schema=CAPTIONS, orient="row")


def _holds_captions(path: Path) -> bool:
    return "caption" in path.name.lower()
