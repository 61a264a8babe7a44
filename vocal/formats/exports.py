"""Detections as COCO JSON, YOLO labels or Parquet."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import polars as pl

from vocal.formats.datasets.tables import CORNERS
from vocal.formats.detections import PhotoResult
from vocal.support.errors import VocalError
from vocal.support.files import write_table, write_text


def write_coco(results: Sequence[PhotoResult], names: list[str], out: Path) -> Path:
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
        "info": {"description": "Model-labelled by VOCAL"},
        "images": images,
        "categories": [{"id": number, "name": name} for name, number in category_of.items()],
        "annotations": [{"id": number} | row for number, row in enumerate(annotations, start=1)],
    }
    # ASCII, because pycocotools reads with the system's encoding.
    write_text(path := out / "detections.json", json.dumps(content) + "\n")
    return path


def label_files(photo_names: Iterable[str]) -> dict[str, PurePosixPath]:
    """YOLO's file for each photo."""
    files = {name: PurePosixPath(name).with_suffix(".txt") for name in photo_names}
    owners: dict[PurePosixPath, str] = {}
    for name, file in files.items():
        if owners.setdefault(file, name) != name:
            raise VocalError(f"{owners[file]} and {name} would share one YOLO label file; rename one")
    return files


def write_yolo(results: Sequence[PhotoResult], names: list[str], out: Path) -> Path:
    """Without scores, which the format has no place for."""
    index_of, files = {name: i for i, name in enumerate(names)}, label_files(photo.name for photo in results)
    for photo in results:
        lines = []
        for found in photo.detections:
            x1, y1, x2, y2 = (
                c / side for c, side in zip(found.box, (photo.width, photo.height) * 2, strict=True)
            )
            shares = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
            lines.append(f"{index_of[found.name]} {' '.join(f'{share:.6f}' for share in shares)}\n")
        write_text(out / "labels" / files[photo.name], "".join(lines))
    # A JSON list is YAML too, and keeps any name text.
    write_text(out / "data.yaml", f"nc: {len(names)}\nnames: {json.dumps(names, ensure_ascii=False)}\n")
    return out / "labels"


def write_parquet(results: Sequence[PhotoResult], names: list[str], out: Path) -> Path:
    schema = pl.Schema(
        {"file_name": pl.String(), "width": pl.Int64(), "height": pl.Int64(), "name": pl.String()}
        | dict.fromkeys(["score", *CORNERS], pl.Float64())
    )
    rows = [(p.name, p.width, p.height, d.name, d.score, *d.box) for p in results for d in p.detections]
    write_table(path := out / "detections.parquet", pl.DataFrame(rows, schema, orient="row"))
    return path


EXPORTS = {"coco": write_coco, "yolo": write_yolo, "parquet": write_parquet}
