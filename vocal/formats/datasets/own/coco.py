"""COCO's JSON, as labelling tools export it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from vocal.formats.datasets.coco_format import Id, Part, Photo
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.tables import CAPTIONS
from vocal.support.files import files_under, read_json


class _Outline(msgspec.Struct):
    images: msgspec.Raw = msgspec.Raw()
    categories: msgspec.Raw = msgspec.Raw()


class _Named(msgspec.Struct):
    id: Id
    file_name: str


class _Caption(msgspec.Struct):
    image_id: Id
    caption: str = ""


class _Captions(msgspec.Struct):
    images: list[_Named]
    annotations: list[_Caption]


def coco_parts(scope: Path, photos: PhotoIndex) -> list[Part]:
    """JSON files that list neither images nor categories are passed over."""

    def locate(path: Path, photo: Photo) -> Path:
        return photos.find(photo.file_name, path) or path.parent / photo.file_name

    files = [scope] if scope.is_file() else filter(lists_images, files_under(scope, (".json",)))
    return [Part(path, partial(locate, path), train=True, scored=False) for path in files]


def lists_images(path: Path) -> bool:
    """Whether a JSON file is COCO's kind with boxes."""
    outline: Any = read_json(path, _Outline | list[msgspec.Raw])  # type: ignore[arg-type]
    return (
        isinstance(outline, _Outline)
        and bool(outline.images or outline.categories)
        and not _holds_captions(path)
    )


def read_captions(root: Path, photos: PhotoIndex, images: pl.DataFrame) -> pl.DataFrame:
    """From the files in COCO's caption format that have "caption" in their name."""
    image_of = dict(images.select("path", "image_id").iter_rows())

    def rows(path: Path) -> Iterator[tuple[int, str]]:
        content = read_json(path, _Captions)
        found = {image.id: photos.find(image.file_name, path) for image in content.images}
        for caption in content.annotations:
            photo = found.get(caption.image_id)
            if photo and str(photo.absolute()) in image_of and caption.caption.strip():
                yield image_of[str(photo.absolute())], " ".join(caption.caption.split())

    files = filter(_holds_captions, files_under(root, (".json",)))
    return pl.DataFrame([row for path in files for row in rows(path)], schema=CAPTIONS, orient="row")


def _holds_captions(path: Path) -> bool:
    return "caption" in path.name.lower()
