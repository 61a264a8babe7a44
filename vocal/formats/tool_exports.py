"""Photos with their boxes, in the layouts that Roboflow, Label Studio and CVAT import."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.exports import MARK, coco_content, splits_of
from vocal.formats.yolo_images import IMAGES, copy_of
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.outputs import OutputFolder

# A file that each export has, within its folder.
TOOL_FILES = {"roboflow": "train/_annotations.coco.json", "label-studio": "tasks.json", "cvat": "dataset.zip"}
_READ_BY_ALL = (".jpg", ".jpeg", ".png")

Files = Iterator[tuple[str, bytes]]


@dataclass(frozen=True)
class ExportedPhoto:
    path: Path
    result: PhotoResult  # under a portable name
    confirmed: int = 0  # so many of its first boxes are a person's, and the rest a model's
    complete: bool = False  # those are all its objects
    split: str | None = None  # in the dataset that it came from


def write_for_tool(
    tool: str, photos: Sequence[ExportedPhoto], names: list[str], out: OutputFolder, folder: str = ""
) -> None:
    """Into `folder` within `out`."""
    files = _LAYOUTS[tool](photos, names)
    if not TOOL_FILES[tool].endswith(".zip"):
        for name, content in files:
            out.write(str(PurePosixPath(folder, name)), content)
        return
    with (
        out.writing(str(PurePosixPath(folder, TOOL_FILES[tool]))) as path,
        zipfile.ZipFile(path, "w") as zipped,
    ):
        for name, content in files:
            zipped.writestr(zipfile.ZipInfo(name), content)  # without a date, so that it repeats exactly


def splits_of_photos(photos: Sequence[ExportedPhoto]) -> dict[str, list[str]]:
    return splits_of([p.result for p in photos], {p.result.name: p.split for p in photos if p.split})


def coco_with_origins(photos: Sequence[ExportedPhoto], files: list[str], names: list[str]) -> dict[str, Any]:
    """Each box says whether it is confirmed. CVAT drops that, but shows `source`."""
    content = coco_content(
        [replace(p.result, name=file) for p, file in zip(photos, files, strict=True)], names
    )
    content["info"] = {"description": "Boxes that are not confirmed are model-labelled by VOCAL"}
    rows = (index < photo.confirmed for photo in photos for index in range(len(photo.result.detections)))
    for annotation, confirmed in zip(content["annotations"], rows, strict=True):
        annotation["attributes"] = {"confirmed": confirmed, "source": "manual" if confirmed else "auto"}
        if confirmed:
            del annotation["score"]
    return content


def _roboflow(photos: Sequence[ExportedPhoto], names: list[str]) -> Files:
    """It finds a photo's boxes by its bare name, and its split by any `valid` or `train` in its path."""
    splits = splits_of_photos(photos)
    split_of = {name: split for split in reversed(splits) for name in splits[split]}  # a lone photo: train

    def flat(photo: ExportedPhoto) -> str:
        words = {"train": "valid", "val": "$^", "test": "valid|train"}[split_of[photo.result.name]]
        name = photo.result.name.replace("/", "_")
        return re.sub(words, lambda word: f"{word[0][0]}_{word[0][1:]}", name, flags=re.IGNORECASE)

    files = _distinct_files(photos, list(map(flat, photos)))
    for split, folder in (("train", "train"), ("val", "valid"), ("test", "test")):
        pairs = [pair for pair in zip(photos, files, strict=True) if split_of[pair[0].result.name] == split]
        if pairs:
            yield from ((f"{folder}/{file}", copy_of(photo.path, file)) for photo, file in pairs)
            results = [replace(photo.result, name=file) for photo, file in pairs]
            content = coco_content(results, names)
            if all(photo.complete for photo, _ in pairs):
                content["info"] = {"description": "Confirmed on VOCAL's teach page"}
            yield f"{folder}/_annotations.coco.json", _json(content)


def _cvat(photos: Sequence[ExportedPhoto], names: list[str]) -> Files:
    """COCO as Datumaro lays it out. CVAT makes a task of each subset."""
    files = _distinct_files(photos, [photo.result.name for photo in photos])
    for subset in dict.fromkeys(photo.split for photo in photos):
        own, named = zip(
            *((p, f) for p, f in zip(photos, files, strict=True) if p.split == subset), strict=True
        )
        subset = subset or "default"
        yield f"annotations/instances_{subset}.json", _json(coco_with_origins(own, list(named), names))
        for photo, file in zip(own, named, strict=True):
            yield f"{IMAGES}/{subset}/{file}", copy_of(photo.path, file)


def _label_studio(photos: Sequence[ExportedPhoto], names: list[str]) -> Files:
    """An annotation closes its task, so the boxes of a photo that is not complete are a prediction."""
    if odd := next((name for name in names if re.search(r"\$[\w\[\].{}]", name, re.ASCII)), None):
        raise VocalError(f"Label Studio would take the $ in {odd} for a variable; rename that class")
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    labels = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in names:
        ElementTree.SubElement(labels, "Label", value=name)
    ElementTree.indent(view)
    yield "config.xml", ElementTree.tostring(view, "unicode").encode() + b"\n"

    tasks = []
    for photo, file in zip(photos, _distinct_files(photos, [p.result.name for p in photos]), strict=True):
        yield f"{IMAGES}/{file}", copy_of(photo.path, file)
        regions = [_region(index, one, photo) for index, one in enumerate(photo.result.detections)]
        task: dict[str, Any] = {"data": {"image": f"/data/local-files/?d={IMAGES}/{quote(file)}"}}
        if photo.complete:
            task["annotations"] = [{"result": regions}]
        else:
            task["predictions"] = [{"model_version": MARK, "result": regions}]
        tasks.append(task)
    yield TOOL_FILES["label-studio"], _json(tasks)


def _region(index: int, found: Detection, photo: ExportedPhoto) -> dict[str, Any]:
    size = photo.result.width, photo.result.height
    x1, y1, x2, y2 = (round(100 * corner / side, 4) for corner, side in zip(found.box, size * 2, strict=True))
    sides = {"width": round(x2 - x1, 4), "height": round(y2 - y1, 4)}
    return {
        "id": f"box{index}",
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        "original_width": size[0],
        "original_height": size[1],
        "image_rotation": 0,
        "value": {"x": x1, "y": y1, **sides, "rotation": 0, "rectanglelabels": [found.name]},
    } | ({} if index < photo.confirmed else {"score": round(found.score, 5)})


def _distinct_files(photos: Sequence[ExportedPhoto], wanted: list[str]) -> list[str]:
    """JPEG or PNG. The tools know a photo by its name without the suffix, so alike ones get a hash."""
    paths = list(map(PurePosixPath, wanted))
    counts, files = Counter(str(path.with_suffix("")).casefold() for path in paths), []
    for photo, path in zip(photos, paths, strict=True):
        mark = f"~{digest(photo.result.name)[:8]}" * (counts[str(path.with_suffix("")).casefold()] > 1)
        suffix = path.suffix if path.suffix.lower() in _READ_BY_ALL else ".jpg"
        files.append(str(path.with_name(path.stem + mark + suffix)))
    return files


def _json(content: Any) -> bytes:
    return (json.dumps(content) + "\n").encode()


_LAYOUTS: dict[str, Callable[[Sequence[ExportedPhoto], list[str]], Files]] = {
    "roboflow": _roboflow,
    "label-studio": _label_studio,
    "cvat": _cvat,
}
