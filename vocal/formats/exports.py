"""Detections as COCO JSON, YOLO labels, Parquet or CSV. Each export is the bytes of its files, by name."""

import csv
import io
import itertools
import json
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from vocal.formats.datasets.tables import CORNERS
from vocal.formats.detections import Detection, MaskedDetection, PhotoResult
from vocal.formats.masks import area, outline, segmentation
from vocal.formats.yolo_images import IMAGES, image_file
from vocal.support.errors import VocalError
from vocal.support.files import parquet_bytes

DRAWN, LABELS, TRACKS = "drawn", "labels", "tracks"
OBJECTS_FILE = "objects.csv"
COCO_FILE, PARQUET_FILE, COUNTS_FILE = "detections.json", "detections.parquet", "counts.csv"
YOLO_NAMES, TRAIN_LIST, VAL_LIST, TEST_LIST = "data.yaml", "train.txt", "val.txt", "test.txt"
# Without `path`, ultralytics starts from the folder of data.yaml, wherever that has been moved.
YOLO_SPLITS = f"train: {TRAIN_LIST}\nval: {VAL_LIST}\n"
MARK = "Model-labelled by VOCAL"
MAIN_FILES = {"coco": COCO_FILE, "yolo": YOLO_NAMES, "parquet": PARQUET_FILE, "csv": COUNTS_FILE}
_PHOTOS_PER_VAL = 5


def drawing_file(photo_name: str) -> str:
    return f"{DRAWN}/{photo_name}" + ("" if photo_name.lower().endswith((".jpg", ".jpeg")) else ".jpg")


def video_files(video_name: str, form: str) -> tuple[str, str]:
    """Its drawing and its table."""
    drawing = f"{DRAWN}/{video_name}" + ("" if video_name.lower().endswith(".mp4") else ".mp4")
    return drawing, f"{TRACKS}/{video_name}.{'csv' if form == 'csv' else 'parquet'}"


def coco_content(results: Sequence[PhotoResult], names: list[str]) -> dict[str, Any]:
    category_of = {name: number for number, name in enumerate(names, start=1)}
    images, annotations = [], []
    for image_id, photo in enumerate(results, start=1):
        images.append({"id": image_id, "file_name": photo.name, "width": photo.width, "height": photo.height})
        for found in photo.detections:
            x1, y1, x2, y2 = (round(corner, 2) for corner in found.box)
            mask = segmentation(found.runs, found.photo_size) if isinstance(found, MaskedDetection) else None
            annotations.append(
                {
                    "image_id": image_id,
                    "category_id": category_of[found.name],
                    "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
                    "area": area(mask) if mask else round((x2 - x1) * (y2 - y1), 2),
                    "iscrowd": 0,
                    "score": round(found.score, 5),
                    "segmentation": mask or [],
                }
            )
    return {
        "info": {"description": MARK},
        "licenses": [],
        "images": images,
        "categories": [{"id": number, "name": name} for name, number in category_of.items()],
        "annotations": [{"id": number} | row for number, row in enumerate(annotations, start=1)],
    }


def coco_files(results: Sequence[PhotoResult], names: list[str]) -> dict[str, bytes]:
    # ASCII, because pycocotools reads with the system's encoding.
    return {COCO_FILE: (json.dumps(coco_content(results, names)) + "\n").encode()}


def label_files(photo_names: Iterable[str]) -> dict[str, list[str]]:
    """YOLO's file for each photo.

    Trainers find it by replacing the last `images` in the photo's path, so a photo from a subfolder of that
    name has a second one.
    """
    files: dict[str, list[str]] = {}
    owners: dict[str, str] = {}
    for name in photo_names:
        if len(name.splitlines()) > 1:
            raise VocalError(f"{name!r} has a line break, which YOLO's lists cannot hold; rename it")
        file = str(PurePosixPath(name).with_suffix(".txt"))
        if owners.setdefault(file, name) != name:
            raise VocalError(f"{owners[file]} and {name} would share one YOLO label file; rename one")
        sought = f"/{LABELS}/".join(f"/{IMAGES}/{file}".rsplit(f"/{IMAGES}/", 1))[1:]
        files[name] = list(dict.fromkeys([f"{LABELS}/{file}", sought]))
    return files


def yolo_files(
    results: Sequence[PhotoResult], names: list[str], splits: Mapping[str, list[str]] | None = None
) -> dict[str, bytes]:
    """All but the photos, which `yolo_images.image_files` gives. The format has no place for scores.

    `splits` has the photos' names by list, such as "train".
    """
    index_of, files = {name: i for i, name in enumerate(names)}, label_files(photo.name for photo in results)
    contents: dict[str, str] = {}
    for photo in results:
        lines = "".join(
            f"{index_of[found.name]} {' '.join(f'{share:.6f}' for share in _shares(found, photo))}\n"
            for found in photo.detections
        )
        contents |= dict.fromkeys(files[photo.name], lines)
    for split, listed in (splits_of(results) if splits is None else splits).items():
        contents[f"{split}.txt"] = "".join(f"./{image_file(name)}\n" for name in sorted(listed))
    lists = YOLO_SPLITS + f"test: {TEST_LIST}\n" * (TEST_LIST in contents)
    # A JSON list is YAML too, and keeps any name text.
    contents[YOLO_NAMES] = f"nc: {len(names)}\nnames: {json.dumps(names, ensure_ascii=False)}\n{lists}"
    return {file: text.encode() for file, text in contents.items()}


def _shares(found: Detection, photo: PhotoResult) -> Iterable[float]:
    """The box's middle and size, or the mask's outline. An empty mask gives its box's outline."""
    (x1, y1, x2, y2), size = found.box, (photo.width, photo.height)
    if (mask := found.mask) is None:
        points = np.array([[(x1 + x2) / 2, (y1 + y2) / 2], [x2 - x1, y2 - y1]])
    elif not len(points := outline(mask)):
        points = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
    return (points / size).flatten().tolist()


def splits_of(
    results: Sequence[PhotoResult], stated: Mapping[str, str] | None = None
) -> dict[str, list[str]]:
    """The photos' names under "train", "val" and any "test". One whose split is `stated` stays there.

    Of the others, those with detections are dealt out first, so that both parts get some. A lone
    photo is in both.
    """
    splits: dict[str, list[str]] = {"train": [], "val": []}
    stated = stated or {}
    for name in (photo.name for photo in results if photo.name in stated):
        splits.setdefault(stated[name], []).append(name)
    others, has_val = [photo for photo in results if photo.name not in stated], bool(splits["val"])
    others.sort(key=lambda photo: (not photo.detections, zlib.crc32(photo.name.encode())))
    for place, photo in enumerate(others):
        splits["val" if place % _PHOTOS_PER_VAL == 1 and not has_val else "train"].append(photo.name)
    if len(others) == len(results) == 1:
        splits["val"] = splits["train"]
    return splits


def detection_columns(masks: bool) -> dict[str, Any]:
    numbers = dict.fromkeys(["score", *CORNERS], pl.Float64())
    return {"name": pl.String()} | numbers | ({"mask": pl.String()} if masks else {})


def detection_row(found: Detection) -> tuple[Any, ...]:
    return found.name, found.score, *found.box, *([found.runs] if isinstance(found, MaskedDetection) else [])


def photo_columns(masks: bool) -> dict[str, Any]:
    return {"file_name": pl.String(), "width": pl.Int64(), "height": pl.Int64()} | detection_columns(masks)


def photo_rows(photo: PhotoResult) -> list[tuple[Any, ...]]:
    return [(photo.name, photo.width, photo.height, *detection_row(found)) for found in photo.detections]


def parquet_files(results: Sequence[PhotoResult], names: list[str]) -> dict[str, bytes]:
    masks = any(isinstance(found, MaskedDetection) for photo in results for found in photo.detections)
    rows = [row for photo in results for row in photo_rows(photo)]
    return {PARQUET_FILE: parquet_bytes(pl.DataFrame(rows, photo_columns(masks), orient="row"))}


def counts_csv(counts: Iterable[tuple[str, Counter[str]]], names: list[str]) -> bytes:
    """A row a file and a column a class. The byte order mark tells Excel that it is UTF-8."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_distinct(["file_name", *map(as_text, names)]))
    writer.writerows([as_text(file), *(count[name] for name in names)] for file, count in counts)
    return text.getvalue().encode("utf-8-sig")


def _distinct(titles: list[str]) -> list[str]:
    """A title that an earlier column has, in any letter case, gets a number that none has."""
    given, distinct = {title.casefold() for title in titles}, dict[str, str]()
    for title in titles:
        if title.casefold() in distinct:
            numbered = (f"{title}_{number}" for number in itertools.count(2))
            title = next(one for one in numbered if one.casefold() not in given | distinct.keys())
        distinct[title.casefold()] = title
    return list(distinct.values())


def as_text(cell: str) -> str:
    """A spreadsheet would run it as a formula, even in quotes."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def csv_files(results: Sequence[PhotoResult], names: list[str]) -> dict[str, bytes]:
    counts = ((photo.name, Counter(found.name for found in photo.detections)) for photo in results)
    return {COUNTS_FILE: counts_csv(counts, names)}


EXPORTS = {"coco": coco_files, "yolo": yolo_files, "parquet": parquet_files, "csv": csv_files}


def export_names(form: str, photo_names: Iterable[str]) -> list[str]:
    """The files that `EXPORTS[form]` will give, before there are any detections."""
    if form != "yolo":
        return [MAIN_FILES[form]]
    return [
        *(file for files in label_files(photo_names).values() for file in files),
        TRAIN_LIST,
        VAL_LIST,
        YOLO_NAMES,
    ]
