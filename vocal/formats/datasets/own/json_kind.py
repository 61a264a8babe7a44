"""Telling which tool's labels a JSON file holds."""

from pathlib import Path
from typing import Any

import msgspec

from vocal.params import DatasetFormat
from vocal.support.files import files_under, read_json

_Keys = dict[str, msgspec.Raw]  # the values stay unparsed


def json_kind(path: Path) -> DatasetFormat | None:
    content: Any = read_json(path, _Keys | list[msgspec.Raw])  # type: ignore[arg-type]
    if isinstance(content, dict):
        # Label Studio's notes.json has categories alone.
        if "images" in content or {"categories", "annotations"} <= content.keys():
            return None if holds_captions(path) else "coco"
        if "shapes" in content and not content.keys().isdisjoint({"imagePath", "imageData", "version"}):
            return "labelme"
    elif content and bytes(content[0]).startswith(b"{"):
        content = msgspec.json.decode(content[0], type=_Keys)
    else:
        return None
    is_task = "data" in content and not content.keys().isdisjoint(
        {"annotations", "completions", "predictions"}
    )
    return "label-studio" if is_task or {"annotation_id", "annotator"} <= content.keys() else None


def json_files(scope: Path, kind: DatasetFormat) -> list[Path]:
    """The one file, or those of that kind in the folder."""
    if scope.is_file():
        return [scope]
    return [path for path in files_under(scope, (".json",)) if json_kind(path) == kind]


def holds_captions(path: Path) -> bool:
    return "caption" in path.name.lower()
