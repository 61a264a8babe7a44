"""The validation set of Objects365 v2, for transfer."""

from pathlib import Path

from vocal.classes import ObjectClass, tidy_name
from vocal.formats.datasets.archives import Archive
from vocal.formats.datasets.coco_format import Category, Part, in_folder, read_coco_format
from vocal.formats.datasets.tables import Dataset

_URL = "https://dorc.ks3-cn-beijing.ksyun.com/data-set/2020Objects365%E6%95%B0%E6%8D%AE%E9%9B%86/val"
_ANNOTATIONS = "zhiyuan_objv2_val.json"
_PATCHES = [(f"images/v{1 if number < 16 else 2}", f"patch{number}") for number in range(44)]
ARCHIVES = (
    Archive(f"{_URL}/{_ANNOTATIONS}", "objects365/annotations", (_ANNOTATIONS,)),
    *(
        Archive(f"{_URL}/{folder}/{name}.tar.gz", f"objects365/val/{folder}", (name,))
        for folder, name in _PATCHES
    ),
)

_NEVER_PUBLISHED = frozenset(
    ["objects365_v2_00908726.jpg", "objects365_v1_00320532.jpg", "objects365_v1_00320534.jpg"]
)
# Detic's corrections, so that transfer figures compare with published ones.
_SPELLINGS = {
    "Bakset": "Basket",
    "Buttefly": "Butterfly",
    "Campel": "Camel",
    "Dinning Table": "Dining Table",
    "Extention Cord": "Extension Cord",
    "Hamimelon": "Hami melon",
    "Hotair ballon": "Hot air balloon",
    "Meat ball": "Meatball",
    "Moniter/TV": "Monitor/TV",
    "Mushroon": "Mushroom",
    "Table Teniis paddle": "Table Tennis paddle",
    "Tape Measur/ Ruler": "Tape Measure/ Ruler",
    "Tea pot": "Teapot",
}


def objects365_class(category: Category) -> ObjectClass:
    name = tidy_name(category.name)
    return ObjectClass("objects365", _SPELLINGS.get(name, name).lower(), "other")


def read_objects365(root: Path) -> Dataset:
    folder = root / "objects365"
    part = Part(
        folder / "annotations" / _ANNOTATIONS,
        in_folder(folder / "val"),
        train=False,
        scored=True,
        may_be_missing=_NEVER_PUBLISHED,
    )
    return read_coco_format([part], objects365_class)
