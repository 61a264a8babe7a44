"""Detections as COCO JSON, YOLO labels or Parquet. Each export is the bytes of its files, by name."""

import json
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import polars as pl

from vocal.formats.datasets.tables import CORNERS
from vocal.formats.detections import PhotoResult
from vocal.support.errors import VocalError
from vocal.support.files import parquet_bytes

DRAWN, LABELS = "drawn", "labels"
COCO_FILE, YOLO_NAMES, PARQUET_FILE = "detections.json", "data.yaml", "detections.parquet"
MARK = "Model-labelled by VOCAL"
MAIN_FILES = {"coco": COCO_FILE, "yolo": LABELS, "parquet": PARQUET_FILE}


def drawing_file(photo_name: str) -> str:
    return f"{DRAWN}/{photo_name}" + ("" if photo_name.lower().endswith((".jpg", ".jpeg")) else ".jpg")


def coco_files(results: Sequence[PhotoResult], names: list[str]) -> dict[str, bytes]:
    category_of = {name: number for number, name in enumerate(names, start=1)}
    images, annotations = [], []
    for image_id, photo in enumerate(results, start=1):
        images.append({"id": image_id, "file_name": photo.name, "width": photo.width, "height": photo.height})
        for found in photo.detections:
            x1, y1, x2, y2 = (round(corner, 2) for corner in found.box)
            annotations.append(
                {
                    "image_id": image_id,
                    "category_id": category_of[found.name],
                    "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
                    "area": round((x2 - x1) * (y2 - y1), 2),
                    "iscrowd": 0,
                    "score": round(found.score, 5),
                }
            )
    content = {
        "info": {"description": MARK},
        "images": images,
        "categories": [{"id": number, "name": name} for name, number in category_of.items()],
        "annotations": [{"id": number} | row for number, row in enumerate(annotations, start=1)],
    }
    # ASCII, because pycocotools reads with the system's encoding.
    return {COCO_FILE: (json.dumps(content) + "\n").encode()}


def label_files(photo_names: Iterable[str]) -> dict[str, str]:
    """YOLO's file for each photo."""
    files = {name: str(PurePosixPath(LABELS, name).with_suffix(".txt")) for name in photo_names}
    owners: dict[str, str] = {}
    for name, file in files.items():
        if owners.setdefault(file, name) != name:
            raise VocalError(f"{owners[file]} and {name} would share one YOLO label file; rename one")
    return files


def yolo_files(results: Sequence[PhotoResult], names: list[str]) -> dict[str, bytes]:
    """Without scores, which the format has no place for."""
    index_of, files = {name: i for i, name in enumerate(names)}, label_files(photo.name for photo in results)
    contents = {}
    for photo in results:
        lines = []
        for found in photo.detections:
            x1, y1, x2, y2 = (
                c / side for c, side in zip(found.box, (photo.width, photo.height) * 2, strict=True)
            )
            shares = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
            lines.append(f"{index_of[found.name]} {' '.join(f'{share:.6f}' for share in shares)}\n")
        contents[files[photo.name]] = "".join(lines).encode()
    # A JSON list is YAML too, and keeps any name text.
    listed = f"nc: {len(names)}\nnames: {json.dumps(names, ensure_ascii=False)}\n"
    return contents | {YOLO_NAMES: listed.encode()}


def parquet_files(results: Sequence[PhotoResult], names: list[str]) -> dict[str, bytes]:
    schema = pl.Schema(
        {"file_name": pl.String(), "width": pl.Int64(), "height": pl.Int64(), "name": pl.String()}
        | dict.fromkeys(["score", *CORNERS], pl.Float64())
    )
    rows = [(p.name, p.width, p.height, d.name, d.score, *d.box) for p in results for d in p.detections]
    return {PARQUET_FILE: parquet_bytes(pl.DataFrame(rows, schema, orient="row"))}


EXPORTS = {"coco": coco_files, "yolo": yolo_files, "parquet": parquet_files}


def export_names(form: str, photo_names: Iterable[str]) -> list[str]:
    """The files that an export will have, before there are any detections."""
    return [*label_files(photo_names).values(), YOLO_NAMES] if form == "yolo" else [MAIN_FILES[form]]


def format_of(name: str) -> str | None:
    """The export that a file belongs to."""
    forms = {file: form for form, file in MAIN_FILES.items()} | {YOLO_NAMES: "yolo"}
    return forms.get(name.partition("/")[0])
