"""From `data.root` to a `Dataset`."""

from pathlib import Path

import polars as pl

from vocal.classes import MAX_CLASSES, ObjectClass, as_typed, distinct_synonyms
from vocal.formats.datasets.coco_format import Category, read_coco_format
from vocal.formats.datasets.own.coco import read_captions, read_coco
from vocal.formats.datasets.own.cvat import read_cvat
from vocal.formats.datasets.own.label_studio import read_label_studio
from vocal.formats.datasets.own.labelme import read_labelme
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.roles import assign_roles
from vocal.formats.datasets.own.unboxed import settle_unboxed
from vocal.formats.datasets.own.unpack import unpacked
from vocal.formats.datasets.own.voc import read_voc
from vocal.formats.datasets.own.yolo import read_yolo
from vocal.formats.datasets.own.yolo_settings import YAML
from vocal.formats.datasets.split import clipped_boxes
from vocal.formats.datasets.tables import BOXES, CORNERS, Dataset
from vocal.params import DataParams
from vocal.support.errors import VocalError, abridge, warn

_READERS = {
    "coco": read_coco,
    "yolo": read_yolo,
    "voc": read_voc,
    "labelme": read_labelme,
    "label-studio": read_label_studio,
    "cvat": read_cvat,
}


def annotation_scope(params: DataParams) -> Path:
    if not (root := unpacked(params.root)).is_dir():
        raise VocalError(f"data.root: {params.root} is not a folder or a ZIP file")
    scope = unpacked(root.absolute() / (params.annotations or ""))
    one_file = params.format != "voc" and (params.format != "yolo" or scope.suffix.lower() in YAML)
    if not (scope.is_dir() or (scope.is_file() and one_file)):
        raise VocalError(
            f"data.annotations: {scope} is not a folder of annotations, a file that lists them or a data.yaml"
        )
    return scope


def read_own_dataset(params: DataParams, seed: int, scoring: bool = True, by_box: bool = True) -> Dataset:
    """Without `scoring`, only the dataset's own split keeps a photo from training.

    With `by_box`, a few photos without a split are each both trained on and scored.
    """
    scope, root = annotation_scope(params), unpacked(params.root).absolute()
    if not (photos := PhotoIndex(root)).paths and params.format != "labelme":  # which may embed them
        raise VocalError(f"data.root: {root} holds no photo")
    if not (labels := _READERS[str(params.format)](scope, photos)).parts:
        raise VocalError(f"{scope} holds no annotations in the format {params.format}; check data.format")
    settle_unboxed(labels, scope)
    key_of = labels.class_keys(scope)
    novel = set(map(key_of, params.novel))

    def make_class(category: Category) -> ObjectClass:
        name, synonyms = as_typed(category.name), distinct_synonyms(category.name, category.synonyms)
        return ObjectClass(params.dataset, name, "novel" if key_of(name) in novel else "base", synonyms)

    dataset = read_coco_format(labels.parts, make_class, key_of)
    names = [entry.name for entry in dataset.vocabulary]
    if len(names) > MAX_CLASSES:
        raise VocalError(f"{scope}: {len(names):,} classes; the limit is {MAX_CLASSES:,}")
    if unknown := sorted(novel - set(map(key_of, names))):
        raise VocalError(f"data.novel: no class is named {abridge(unknown)}; there are {abridge(names, 20)}")

    paths = list(map(Path, dataset.images["path"]))
    train, scored = zip(
        *assign_roles(paths, labels, root, params.scored_share * scoring, seed, by_box), strict=True
    )
    images = dataset.images.with_columns(train=pl.Series(train), scored=pl.Series(scored))
    boxes = _usable(dataset.boxes.join(images, on="image_id", maintain_order="left").with_row_index(), scope)
    # A photo whose every box was skipped is not one that shows nothing.
    emptied = dataset.boxes.join(boxes, on="image_id", how="anti")
    images = images.join(emptied, on="image_id", how="anti", maintain_order="left")
    captions = read_captions(root, photos, images.filter("train"))
    return Dataset(dataset.vocabulary, images, boxes.select(BOXES.names()), captions)


def _usable(boxes: pl.DataFrame, scope: Path) -> pl.DataFrame:
    same = ["image_id", "class_id", *CORNERS, "crowd", "segmentation"]
    distinct = boxes.unique(same, keep="first", maintain_order=True)
    inside = clipped_boxes(distinct)
    for before, after, cause in (
        (boxes, distinct, "are duplicates"),
        (distinct, inside, "are empty or lie outside their photo"),
    ):
        if len(lost := before.join(after, on="index", how="anti")):
            names = sorted({Path(path).name for path in lost["path"]})
            warn(f"{scope}: skipped {len(lost)} boxes that {cause}, in {abridge(names, 3)}")
    return inside
