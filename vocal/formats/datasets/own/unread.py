"""Noticing labels in a format that is not read, so that their photos never pass for cut-outs."""

import re
from pathlib import Path

import webencodings

from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError, abridge
from vocal.support.files import files_under

FORMATS_READ = "COCO, YOLO with its list of names, Pascal VOC, LabelMe, Label Studio and CVAT"

_TEXT = (
    ".txt",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".geojson",
    ".xml",
    ".yaml",
    ".yml",
    ".manifest",
    ".odgt",
)
_BINARY = (".parquet", ".arrow", ".mat", ".npy", ".npz", ".pkl", ".h5", ".tfrecord", ".xlsx", ".shp")
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
_FOR_PEOPLE = re.compile(r"(?i)readme|licen[cs]e|copying|credits|attribution|sources")
_OF_LABELS = re.compile(r"(?i)label|annot|export|box")
_BOXES = re.compile(r"(?i)(?<![\d.])(\d[\d.]*[\s,;|\[\]]+){3}\d|bbox|bndbox|bounding_?box|x_?min|polygon")
_FILE_NAME = re.compile(r"""[^"'<>,;=\t\r\n/\\]+""")
_PHOTO_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
_LABEL_FOLDERS = {"labels", "annotations", "masks", "mask", "segmentationclass"}
_START_BYTES = 10**5


def refuse_unread_labels(root: Path) -> None:
    """For a folder in which no format was recognised."""
    photos = PhotoIndex(root)
    found = [path for path in files_under(root, _TEXT + _BINARY + _ARCHIVES) if _may_label(path, photos)]
    folders = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    if not found and not _PHOTO_FOLDERS.isdisjoint(folders):  # masks as pictures
        found = [path for name, path in sorted(folders.items()) if name in _LABEL_FOLDERS]
    if found:
        raise VocalError(
            f"{root}: {abridge([str(path.relative_to(root)) for path in found], 3)} may hold labels, but in "
            f"none of the formats that are read: {FORMATS_READ}. Export them as one of those or, if the "
            "pictures are cut-outs, move that out of the folder"
        )


def _may_label(path: Path, photos: PhotoIndex) -> bool:
    suffix = path.suffix.lower()
    if photos.knows(path.stem) or suffix in _BINARY:
        return True
    if suffix in _ARCHIVES:
        return bool(_OF_LABELS.search(path.stem))
    if _FOR_PEOPLE.match(path.name):
        return False
    try:
        with path.open("rb") as file:
            text = webencodings.decode(file.read(_START_BYTES), "utf-8")[0]
    except OSError as error:
        raise VocalError(f"{path}: {error.strerror}") from None
    names = (name.strip() for name in _FILE_NAME.findall(text) + text.split())
    return bool(_BOXES.search(text)) or any(
        n.lower().endswith(PHOTO_SUFFIXES) and photos.knows(n) for n in names
    )
