"""The boxes of one photo, from each label format that the sources use."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec

from vocal.formats.datasets.coco_format import Instances

Size = tuple[int, int]
Read = Callable[[str], bytes]  # a file of a repository


class Box(NamedTuple):
    """Corners are fractions of the photo's sides, so they hold when it is scaled."""

    label: str
    left: float
    top: float
    right: float
    bottom: float


def read_boxes(read: Read, label_format: str, photo: str, size: Size, folder: str | None = None) -> list[Box]:
    """`folder` holds VOC's files, if they are not beside the photos."""
    path = PurePosixPath(photo)
    return _READERS[label_format](read, PurePosixPath(folder, path.name) if folder else path, size)


def _rows(read: Read, path: PurePosixPath) -> list[list[str]]:
    return [line.split() for line in read(str(path)).decode().splitlines() if line.strip()]


def _yolo(read: Read, photo: PurePosixPath, size: Size) -> list[Box]:
    boxes = []
    for label, *cells in _rows(
        read, PurePosixPath(str(photo).replace("images/", "labels/")).with_suffix(".txt")
    ):
        values = [float(cell) for cell in cells]
        if len(values) == 4:
            x, y, width, height = values
            boxes.append(Box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        else:  # a polygon
            xs, ys = values[::2], values[1::2]
            boxes.append(Box(label, min(xs), min(ys), max(xs), max(ys)))
    return boxes


def _coco(read: Read, photo: PurePosixPath, size: Size) -> list[Box]:
    content = read(str(photo.with_name("_annotations.coco.json")))
    instances = msgspec.json.decode(content, type=Instances, strict=False)
    (image_id,) = (image.id for image in instances.images if image.file_name == photo.name)
    boxes = []
    for annotation in instances.annotations:
        if annotation.image_id == image_id:
            x, y, width, height = annotation.bbox
            boxes.append(_from_pixels(str(annotation.category_id), [x, y, x + width, y + height], size))
    return boxes


def _voc(read: Read, photo: PurePosixPath, size: Size) -> list[Box]:
    path = photo.with_suffix(".xml")
    return [
        _from_pixels(
            one.findtext("name", ""),
            [float(one.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")],
            size,
        )
        for one in ElementTree.fromstring(read(str(path))).iter("object")
    ]


def within(box: Box, size: Size, window: tuple[int, int, int, int]) -> Box:
    """As fractions of a window of a photo of this size."""
    left, top, right, bottom = window
    corners = [
        share * side - start for share, side, start in zip(box[1:], size * 2, (left, top) * 2, strict=True)
    ]
    return _from_pixels(box.label, corners, (right - left, bottom - top))


def _deeppcb(read: Read, photo: PurePosixPath, size: Size) -> list[Box]:
    folder = photo.parent.with_name(f"{photo.parent.name}_not")
    rows = _rows(read, folder / f"{photo.stem.removesuffix('_test')}.txt")
    return [_from_pixels(label, [float(cell) for cell in corners], size) for *corners, label in rows]


def _from_pixels(label: str, corners: list[float], size: Size) -> Box:
    left, top, right, bottom = corners
    width, height = size
    return Box(label, left / width, top / height, right / width, bottom / height)


_READERS: dict[str, Callable[[Read, PurePosixPath, Size], list[Box]]] = {
    "yolo": _yolo,
    "coco": _coco,
    "voc": _voc,
    "deeppcb": _deeppcb,
}
