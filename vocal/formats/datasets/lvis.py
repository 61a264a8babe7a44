"""LVIS v1. Its rare classes are the novel ones.

lvis_wordnet.json gives each class's synset its offset in WordNet 3.0 (Princeton University), which is
how ImageNet names its folders.
"""

import json
from functools import cache
from pathlib import Path

from vocal.classes import ObjectClass, distinct_synonyms, tidy_name
from vocal.formats.datasets.archives import Archive
from vocal.formats.datasets.coco import PHOTO_ARCHIVES
from vocal.formats.datasets.coco_format import Category, Part, Photo, read_coco_format
from vocal.formats.datasets.tables import Dataset
from vocal.support.errors import VocalError

_FILES = ("lvis_v1_train.json", "lvis_v1_val.json")
ARCHIVES = (
    *(Archive(f"https://dl.fbaipublicfiles.com/LVIS/{name}.zip", "lvis", (name,)) for name in _FILES),
    *PHOTO_ARCHIVES,
)


@cache
def _wordnet_ids() -> dict[str, str]:
    return json.loads(Path(__file__).with_name("lvis_wordnet.json").read_text())


def lvis_class(category: Category) -> ObjectClass:
    return ObjectClass(
        "lvis",
        tidy_name(category.name),
        "novel" if category.frequency == "r" else "base",
        distinct_synonyms(category.name, category.synonyms),
        category.frequency,
        category.image_count,
        _wordnet_ids().get(category.synset),
    )


def lvis_part(annotations: Path, coco_folder: Path, train: bool) -> Part:
    def locate(photo: Photo) -> Path:
        # Only the URL says which of COCO's folders holds the photo: validation draws on both.
        if photo.coco_url is None or photo.neg_category_ids is None:
            raise VocalError(f"{annotations}: not LVIS: image {photo.id} lacks coco_url or neg_category_ids")
        return coco_folder.joinpath(*photo.coco_url.split("/")[-2:])

    return Part(annotations, locate, train, scored=not train)


def read_lvis(root: Path) -> Dataset:
    parts = [lvis_part(root / "lvis" / name, root / "coco", train="train" in name) for name in _FILES]
    return read_coco_format(parts, lvis_class)
