"""COCO's 80 classes.

The 48 base and 17 novel classes are the OV-COCO split (Bansal et al., 2018, as Detic lists it).
The synonyms are this project's own, and model-labelled.
"""

import csv
from functools import cache
from pathlib import Path
from typing import cast

from vocal.classes import Group, ObjectClass, name_key, tidy_name
from vocal.formats.datasets.coco_format import Category


@cache
def _listed() -> dict[str, dict[str, str]]:
    with Path(__file__).with_name("coco_classes.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def coco_class(dataset: str, category: Category) -> ObjectClass:
    row = _listed().get(name_key(category.name))
    if row is None:
        return ObjectClass(dataset, tidy_name(category.name), "other")
    synonyms = tuple(filter(None, row["synonyms"].split("|")))
    return ObjectClass(dataset, row["name"], cast(Group, row["group"]), synonyms)
