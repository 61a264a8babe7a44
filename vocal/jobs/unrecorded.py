"""Recognising the output folders of VOCAL 0.1, which kept no record of its files."""

import json
import re
from contextlib import suppress
from pathlib import Path

from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.exports import (
    COCO_FILE,
    MARK,
    PARQUET_FILE,
    YOLO_NAMES,
    YOLO_SPLITS,
    coco_content,
    drawing_file,
)

_EXPORT_SECONDS = 2  # from the last drawing to the export


def looks_like_output(folder: Path) -> bool:
    """Enough to pass over its drawings, though not to replace anything."""
    return (
        MARK.encode() in _start(folder / COCO_FILE)
        or (folder / PARQUET_FILE).is_file()
        or bool(re.match(rb'nc: \d+\nnames: \["', _start(folder / YOLO_NAMES)))
    )


def has_yolo_images(folder: Path) -> bool:
    """Whether it is a later YOLO export, copied without its hidden record."""
    with suppress(OSError):
        return looks_like_output(folder) and (folder / YOLO_NAMES).read_bytes().endswith(YOLO_SPLITS.encode())
    return False


def untouched_files(folder: Path) -> list[str]:
    """The COCO export and its drawings, if they are as one run left them; the other formats bear no mark.

    The export must be byte for byte what VOCAL writes for its detections, and be dated just after the last
    of the drawings: a later change to either upsets that order.
    """
    export = folder / COCO_FILE
    if MARK.encode() not in _start(export):
        return []
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        content = json.loads(stored := export.read_bytes())
        names = [category["name"] for category in content["categories"]]
        photos = [PhotoResult(row["file_name"], row["width"], row["height"], []) for row in content["images"]]
        for row in content["annotations"]:
            x, y, width, height = row["bbox"]
            found = Detection(names[row["category_id"] - 1], row["score"], (x, y, x + width, y + height))
            photos[row["image_id"] - 1].detections.append(found)
        drawings = [drawing_file(photo.name) for photo in photos]
        delay = export.stat().st_mtime - max((folder / name).stat().st_mtime for name in drawings)
        if 0 <= delay <= _EXPORT_SECONDS and _as_released(photos, names) == stored:
            return [COCO_FILE, *drawings]
    return []


def _as_released(photos: list[PhotoResult], names: list[str]) -> bytes:
    content = coco_content(photos, names)
    del content["licenses"]
    for row in content["annotations"]:
        del row["segmentation"]
    return (json.dumps(content) + "\n").encode()


def _start(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(64)
    return b""
