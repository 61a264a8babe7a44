"""Writing one dataset: its photos, COCO labels, and the record of where they came from."""

import io
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from PIL import Image

from benchmarks.datasets.labels import Box, Size, read_boxes, within
from benchmarks.datasets.sources import Repository, Source
from vocal.support.files import write_json, write_text
from vocal.support.progress import progress

_MAX_SIDE, _LEAST_PIXELS = 1024, 2

Coco = dict[str, list[dict[str, Any]]]


def write_dataset(repository: Repository, folder: Path) -> None:
    """`folder` is replaced only once the new one is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        draft, source = Path(scratch, folder.name), repository.source
        splits = {split: _write_split(repository, split, draft) for split in source.splits}
        rows = [
            (split, image["file_name"], path)
            for split, paths in source.splits.items()
            for image, path in zip(splits[split]["images"], paths, strict=True)
        ]
        manifest = pl.DataFrame(rows, schema=["split", "file_name", "source_path"], orient="row")
        manifest.write_csv(draft / "MANIFEST.csv")
        write_text(draft / "SOURCE.md", _source_page(folder.name, source, splits))
        if folder.exists():
            shutil.rmtree(folder)
        draft.rename(folder)


def _write_split(repository: Repository, split: str, folder: Path) -> Coco:
    source, classes = repository.source, repository.source.classes
    ids = {label: number for number, label in enumerate(classes, 1)}
    categories = [{"id": ids[label], "name": name} for label, name in classes.items()]
    coco: Coco = {"images": [], "annotations": [], "categories": categories}
    (folder / split).mkdir(parents=True)
    for image_id, path in enumerate(progress(source.splits[split], f"{folder.name} {split}"), 1):
        photo = Image.open(io.BytesIO(repository.read(path))).convert("RGB")
        boxes = read_boxes(repository.read, source.label_format, path, photo.size, source.label_folder)
        if source.window:
            boxes, photo = (
                [within(box, photo.size, source.window) for box in boxes],
                photo.crop(source.window),
            )
        photo = photo.resize(source.size or photo.size, Image.Resampling.LANCZOS)
        photo.thumbnail((_MAX_SIDE, _MAX_SIDE), Image.Resampling.LANCZOS)
        name = f"{split}_{image_id:03}.jpg"
        photo.save(folder / split / name, quality=source.jpeg_quality)
        width, height = photo.size
        coco["images"].append({"id": image_id, "file_name": name, "width": width, "height": height})
        for box in dict.fromkeys(boxes):
            if min((bbox := _bbox(box, photo.size))[2:]) < _LEAST_PIXELS:
                continue
            annotation = {
                "id": len(coco["annotations"]) + 1,
                "image_id": image_id,
                "category_id": ids[box.label],
                "bbox": bbox,
                "area": round(bbox[2] * bbox[3], 1),
                "iscrowd": 0,
            }
            coco["annotations"].append(annotation)
    write_json(folder / "annotations" / f"instances_{split}.json", coco)
    return coco


def _bbox(box: Box, size: Size) -> list[float]:
    """COCO's (x, y, width, height), clipped to the photo."""
    width, height = size
    left, right = max(box.left, 0) * width, min(box.right, 1) * width
    top, bottom = max(box.top, 0) * height, min(box.bottom, 1) * height
    return [round(value, 1) for value in (left, top, right - left, bottom - top)]


def _source_page(name: str, source: Source, splits: dict[str, Coco]) -> str:
    licence = "\n".join(f'- `{file}`: "{words}"' for file, words in source.licence.items())
    rows = []
    for number, (label, class_name) in enumerate(source.classes.items(), 1):
        cells = [class_name, label]
        for coco in splits.values():
            image_ids = [box["image_id"] for box in coco["annotations"] if box["category_id"] == number]
            cells += [str(len(set(image_ids))), str(len(image_ids))]
        rows.append(f"| {' | '.join(cells)} |")
    table = "\n".join(rows)
    return f"""# {name}

- Field: {source.field}
- Repository: https://github.com/{source.repository}
- Commit: {source.commit}
- Credit: {source.credit}

## Licence, as the repository states it

{licence}

## What was changed

- {source.choice}
- Photos longer than {_MAX_SIDE} px were scaled down to that, with their boxes.
- All were renamed and saved again as JPEG quality {source.jpeg_quality}.
- Labels were rewritten as COCO boxes clipped to the photo, less repeats and any under {_LEAST_PIXELS} px.

## Counts

{len(source.train)} train and {len(source.val)} val photos; MANIFEST.csv names the source of each.

| class | source label | train photos | train boxes | val photos | val boxes |
|---|---|---|---|---|---|
{table}

## Cautions

{source.cautions}
"""
