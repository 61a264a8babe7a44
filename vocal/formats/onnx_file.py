"""An export's layouts, what it states about itself, and the checksum that shows whether it was edited."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.files import read_bytes

Size = tuple[int, int]  # (width, height)

BOXES, YOLO = "boxes", "yolo"
MAX_BYTES = 2**31  # of a protobuf message
_VERSION, _PADDING = 1, 114


def facts_file(model: Path) -> Path:
    """For runtimes that cannot read a model's metadata."""
    return model.with_name(f"{model.name}.json")


def facts_of(layout: str, size: Size, threshold: float, thresholds: dict[str, float]) -> dict[str, Any]:
    pixels: dict[str, Any] = {"name": "image", "type": "uint8", "axes": "HWC", "colours": "RGB"}
    if layout == YOLO:
        pixels |= {"name": "images", "type": "float32", "axes": "NCHW", "divide_by": 255}
        pixels |= {"width": size[0], "height": size[1], "pad_with": _PADDING}
    return {
        "vocal_format": _VERSION,
        "layout": layout,
        "names": list(thresholds),
        "threshold": threshold,
        "thresholds": thresholds,
        "usual_size": size,
        "input": pixels,
    }


def scale_into(photo: Size, size: Size) -> float:
    return min(size[0] / photo[0], size[1] / photo[1])


def model_input(photo: Image.Image, layout: str, size: Size) -> dict[str, np.ndarray]:
    """In YOLO's layout, the photo keeps its shape and fills `size` from the top left."""
    if layout == BOXES:
        return {"image": np.asarray(photo)}
    if photo.size != size:
        scale, canvas = scale_into(photo.size, size), Image.new("RGB", size, (_PADDING,) * 3)
        width, height = (max(1, round(side * scale)) for side in photo.size)
        canvas.paste(photo.resize((width, height), Image.Resampling.BILINEAR))
        photo = canvas
    return {"images": np.asarray(photo).transpose(2, 0, 1)[None].astype(np.float32, order="C") / 255}


def write_model(model: Any, facts: dict[str, Any], path: Path) -> None:
    stated = {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()}
    if facts["layout"] == YOLO:  # as ultralytics reads them
        stated |= {"task": "detect", "batch": "1", "stride": "1", "imgsz": str([*facts["usual_size"]][::-1])}
    for key, value in stated.items():
        model.metadata_props.add(key=key, value=value)
    with path.open("wb") as file:
        file.write(content := model.SerializeToString())
        file.write(_seal(content))


def read_facts(content: bytes, path: Path) -> dict[str, Any]:
    try:
        entries = extra("onnx", "onnx").ModelProto.FromString(content).metadata_props
    except extra("google.protobuf.message", "onnx").DecodeError:
        raise VocalError(f"{path}: damaged; copy it or export it again") from None
    stated = {"layout": json.dumps(BOXES), "thresholds": "{}"} | {one.key: one.value for one in entries}
    if "vocal_format" not in stated:
        raise VocalError(f"{path}: not a VOCAL classifier bank, but an ONNX model, and no whole export")
    if (found := stated["vocal_format"]) != str(_VERSION):
        raise VocalError(f"{path}: export format {found}, but this VOCAL reads format {_VERSION}; upgrade it")
    try:
        return {
            key: json.loads(stated[key])
            for key in ("layout", "names", "threshold", "thresholds", "usual_size")
        }
    except (KeyError, ValueError):
        raise VocalError(f"{path}: its metadata is damaged; export it again") from None


def _seal(content: bytes | memoryview) -> bytes:
    """One more entry of the metadata, since protobuf merges messages that follow each other."""
    onnx = extra("onnx", "onnx")
    entry = onnx.StringStringEntryProto(key="vocal_sha256", value=hashlib.sha256(content).hexdigest())
    return onnx.ModelProto(metadata_props=[entry]).SerializeToString()


def require_replaceable(out: Path) -> None:
    """Only an export that nobody has edited since is."""
    if not os.path.lexists(out):
        return
    if out.is_dir():
        raise VocalError(f"{out} is a folder; name a file for the model")
    content, length = memoryview(read_bytes(out, MAX_BYTES) if out.is_file() else b""), len(_seal(b""))
    if content[-length:] != _seal(content[:-length]):
        raise VocalError(
            f"{out}: not a model as VOCAL exported it, so it is not replaced; move it, or choose another name"
        )
