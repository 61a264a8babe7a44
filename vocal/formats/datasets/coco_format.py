"""Reading annotation files in COCO's JSON format, which LVIS extends."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import polars as pl

from vocal.classes import ObjectClass, name_key
from vocal.formats.datasets.tables import BOXES, CAPTIONS, IMAGES, Dataset
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import read_json

Id = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Side = Annotated[int, msgspec.Meta(gt=0, le=2**31)]


class Category(msgspec.Struct):
    id: Id
    name: str
    synonyms: list[str] = []
    frequency: str | None = None
    image_count: int | None = None
    synset: str = ""


class Photo(msgspec.Struct):
    id: Id
    width: Side
    height: Side
    file_name: str = ""
    coco_url: str | None = None
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None
    complete: bool | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool = False
    segmentation: msgspec.Raw = msgspec.Raw()  # left unparsed: polygons are most of the file


class Instances(msgspec.Struct):
    images: list[Photo]
    annotations: list[Annotation]
    categories: list[Category]


class _Caption(msgspec.Struct):
    image_id: Id
    caption: str


class _Captions(msgspec.Struct):
    annotations: list[_Caption]


@dataclass(frozen=True)
class Part:
    """One annotation file, and what its photos are for."""

    instances: Path
    locate: Callable[[Photo], Path]
    train: bool
    scored: bool
    captions: Path | None = None
    may_be_missing: frozenset[str] = frozenset()  # file names that the publisher lists and never shipped
    content: Instances | None = None  # where the file is in another format, and already converted


def in_folder(folder: Path) -> Callable[[Photo], Path]:
    return lambda photo: folder / photo.file_name.replace("\\", "/")


def read_coco_format(
    parts: Sequence[Part],
    make_class: Callable[[Category], ObjectClass],
    key_of: Callable[[str], str] = name_key,
) -> Dataset:
    """Join annotation files. Classes are matched by name, since exports number them differently."""
    vocabulary: list[ObjectClass] = []
    positions: dict[str, int] = {}
    images, boxes, captions = [], [], [CAPTIONS.to_frame()]
    first_image_id = 0
    for part in parts:
        content = part.content or read_json(part.instances, Instances)
        refuse_repeats(part.instances, "image", [photo.id for photo in content.images])
        refuse_repeats(part.instances, "category", [category.id for category in content.categories])
        if not content.images:
            raise VocalError(f"{part.instances}: lists no image")
        class_of = {}
        for category in sorted(content.categories, key=lambda category: category.id):
            if not name_key(category.name):
                raise VocalError(f"{part.instances}: category {category.id} has no name")
            if (key := key_of(category.name)) not in positions:
                positions[key] = len(vocabulary)
                vocabulary.append(make_class(category))
            class_of[category.id] = positions[key]
        photos = sorted(content.images, key=lambda photo: photo.id)
        image_of = {photo.id: first_image_id + index for index, photo in enumerate(photos)}
        first_image_id += len(photos)
        if not vocabulary:
            raise VocalError(f"{part.instances}: lists no category")
        images.append(_image_table(part, vocabulary[0].dataset, photos, image_of, class_of))
        boxes.append(_box_table(part.instances, content.annotations, image_of, class_of))
        if part.captions:
            captions.append(_caption_table(part.captions, image_of))
        del content
    all_images = pl.concat(images)
    if (
        shared := all_images.filter(pl.col("train"))["path"]
        .to_frame()
        .join(all_images.filter(pl.col("scored") & ~pl.col("train")), on="path", how="semi")["path"]
        .to_list()
    ):
        raise VocalError(f"{parts[-1].instances}: lists photos that are also trained on: {abridge(shared)}")
    return Dataset(vocabulary, all_images, pl.concat(boxes), pl.concat(captions))


def refuse_repeats(path: Path, kind: str, ids: Sequence[int | str]) -> None:
    if repeated := [str(id_) for id_, count in Counter(ids).items() if count > 1]:
        raise VocalError(f"{path}: more than one {kind} has the id {abridge(repeated)}")


def _image_table(
    part: Part, dataset: str, photos: list[Photo], image_of: dict[int, int], class_of: dict[int, int]
) -> pl.DataFrame:
    def known(category_ids: list[int] | None) -> list[int] | None:
        return None if category_ids is None else [class_of[id_] for id_ in category_ids if id_ in class_of]

    rows, missing = [], []
    for photo in photos:
        path = part.locate(photo).absolute()
        if not path.is_file():
            missing += [] if path.name in part.may_be_missing else [str(path)]
            continue
        status = path.stat()
        rows.append(
            {
                "image_id": image_of[photo.id],
                "dataset": dataset,
                "source_id": photo.id,
                "path": str(path),
                "stamp": f"{status.st_size}-{status.st_mtime_ns}",
                "width": photo.width,
                "height": photo.height,
                "train": part.train,
                "scored": part.scored,
                "absent_classes": known(photo.neg_category_ids),
                "partly_labelled_classes": known(photo.not_exhaustive_category_ids),
                "complete": photo.complete,
            }
        )
    if missing:
        raise VocalError(f"{part.instances}: lists photos that do not exist: {abridge(missing, 3)}")
    return pl.DataFrame(rows, schema=IMAGES)


def _box_table(
    path: Path, annotations: list[Annotation], image_of: dict[int, int], class_of: dict[int, int]
) -> pl.DataFrame:
    def look_up(field: str, known: dict[int, int]) -> list[int]:
        try:
            return [known[getattr(annotation, field)] for annotation in annotations]
        except KeyError as error:
            raise VocalError(f"{path}: an annotation has {field} {error}, which is not listed") from None

    x, y, width, height = (
        pl.Series([annotation.bbox[index] for annotation in annotations], dtype=pl.Float64)
        for index in range(4)
    )
    outlines = (bytes(annotation.segmentation).decode() for annotation in annotations)
    table = pl.DataFrame(
        {
            "image_id": look_up("image_id", image_of),
            "class_id": look_up("category_id", class_of),
            "x1": x,
            "y1": y,
            "x2": x + width,
            "y2": y + height,
            "area": [annotation.area for annotation in annotations],
            "crowd": [annotation.iscrowd for annotation in annotations],
            "segmentation": pl.Series(
                (None if outline in ("", "null", "[]") else outline for outline in outlines), dtype=pl.String
            ),
        },
        schema=BOXES,
    ).with_columns(pl.col("area").fill_null(width * height))
    # Empty boxes stay, as they do in the publishers' evaluators; the split keeps them from training.
    valid = (width >= 0) & (height >= 0) & (x + y + width + height).is_finite()
    if not valid.all():
        bad = annotations[(~valid).arg_true()[0]]
        raise VocalError(
            f"{path}: image {bad.image_id}: bbox {list(bad.bbox)} is not [x, y, width, height] "
            "with sides of 0 or more"
        )
    return table


def _caption_table(path: Path, image_of: dict[int, int]) -> pl.DataFrame:
    captions = read_json(path, _Captions).annotations
    rows = [
        (image_of[caption.image_id], " ".join(caption.caption.split()))
        for caption in captions
        if caption.image_id in image_of and caption.caption.strip()
    ]
    if captions and not rows:
        warn(f"{path}: no caption belongs to a listed photo")
    return pl.DataFrame(rows, schema=CAPTIONS, orient="row")
