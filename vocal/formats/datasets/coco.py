"""COCO 2017, with the OV-COCO split."""

from functools import partial
from pathlib import Path

from vocal.formats.datasets.archives import Archive
from vocal.formats.datasets.coco_classes import coco_class
from vocal.formats.datasets.coco_format import Part, in_folder, read_coco_format
from vocal.formats.datasets.tables import Dataset

COCO_URL = "http://images.cocodataset.org"
_TRAIN, _VALIDATION = "annotations/instances_train2017.json", "annotations/instances_val2017.json"
_CAPTIONS = "annotations/captions_train2017.json"

PHOTO_ARCHIVES = tuple(
    Archive(f"{COCO_URL}/zips/{name}.zip", "coco", (name,)) for name in ("train2017", "val2017")
)
ARCHIVES = (
    Archive(f"{COCO_URL}/annotations/annotations_trainval2017.zip", "coco", (_TRAIN, _VALIDATION, _CAPTIONS)),
    *PHOTO_ARCHIVES,
)


def read_coco(root: Path) -> Dataset:
    folder = root / "coco"
    parts = [
        Part(folder / _TRAIN, in_folder(folder / "train2017"), True, False, folder / _CAPTIONS),
        Part(folder / _VALIDATION, in_folder(folder / "val2017"), train=False, scored=True),
    ]
    return read_coco_format(parts, partial(coco_class, "coco"))
