"""The `coco-mini` benchmark: 600 training and 300 validation photos of COCO 2017."""

import json
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from vocal.formats.datasets.coco import COCO_URL
from vocal.formats.datasets.coco_classes import coco_class
from vocal.formats.datasets.coco_format import Part, in_folder, read_coco_format
from vocal.formats.datasets.download import download
from vocal.formats.datasets.tables import Dataset
from vocal.support.errors import VocalError
from vocal.support.files import write_text
from vocal.support.progress import progress

ANNOTATIONS = "annotations/instances_val.json"

# Our split -> COCO's split -> image ids.
ImageIds = dict[str, dict[str, list[int]]]


class _OnImage(msgspec.Struct):
    image_id: int


class _CocoFile(msgspec.Struct):
    images: list[dict[str, Any]]
    annotations: list[msgspec.Raw]  # parsed one at a time: all of train2017 would take gigabytes
    licenses: list[Any] = []
    categories: list[Any] = []


def benchmark_ids() -> ImageIds:
    return json.loads(Path(__file__).with_name("coco_mini_ids.json").read_text())


def fetch_coco_mini(root: Path, image_ids: ImageIds | None = None, url: str = COCO_URL) -> None:
    """Download the photos, and cut their annotations out of COCO's."""
    image_ids = image_ids or benchmark_ids()
    for split, sources in image_ids.items():
        photos = [(source, f"{id_:012d}.jpg") for source, ids in sources.items() for id_ in ids]
        for source, name in progress(photos, f"Downloading {split} photos"):
            download(f"{url}/{source}/{name}", root / split / name)
    name = "annotations_trainval2017.zip"
    archive = download(f"{url}/annotations/{name}", root / name)
    try:
        with zipfile.ZipFile(archive) as annotations:
            # ANNOTATIONS goes last: it marks the folder as complete.
            for kind in ("captions", "instances"):
                for split in ("train", "val"):
                    subset = _subset(annotations, kind, image_ids[split])
                    write_text(root / f"annotations/{kind}_{split}.json", json.dumps(subset))
    except zipfile.BadZipFile:
        archive.unlink()
        raise VocalError(f"{archive}: the download was damaged; run again to fetch it anew") from None
    archive.unlink()


def _subset(archive: zipfile.ZipFile, kind: str, sources: dict[str, list[int]]) -> dict[str, list[Any]]:
    subset: dict[str, list[Any]] = {"images": [], "annotations": []}
    owner = msgspec.json.Decoder(_OnImage)
    for source, ids in sources.items():
        wanted = set(ids)
        content = msgspec.json.decode(archive.read(f"annotations/{kind}_{source}.json"), type=_CocoFile)
        subset["images"] += [image for image in content.images if image["id"] in wanted]
        subset["annotations"] += [
            msgspec.json.decode(raw) for raw in content.annotations if owner.decode(raw).image_id in wanted
        ]
        subset |= {"licenses": content.licenses, "categories": content.categories}
    return subset


def read_coco_mini(root: Path) -> Dataset:
    captions = root / "annotations/captions_train.json"
    train = Part(
        root / "annotations/instances_train.json",
        in_folder(root / "train"),
        train=True,
        scored=False,
        captions=captions if captions.exists() else None,
    )
    validation = Part(root / ANNOTATIONS, in_folder(root / "val"), train=False, scored=True)
    return read_coco_format([train, validation], partial(coco_class, "coco-mini"))
