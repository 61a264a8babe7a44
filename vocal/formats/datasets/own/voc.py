"""Pascal VOC: one XML file a photo."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from vocal.formats.datasets.own.labels import LabelledPhoto, Labels
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.shapes import Point, Shape, is_set, numbers, pairs, rectangle
from vocal.formats.datasets.own.xml_file import read_xml
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under

_FOUR_CORNERS = [f"{axis}_{x}_{y}" for x in ("left", "right") for y in ("top", "bottom") for axis in "xy"]


def read_voc(folder: Path, photos: PhotoIndex) -> Labels:
    labels, found, doubtful = Labels(file_a_photo=True), [], []
    for path in files_under(folder, (".xml",)):
        root = read_xml(path)
        if root.tag != "annotation":
            continue
        name = root.findtext("filename", "")
        if photos.is_stale(name, path):
            doubtful += [path.name] * photos.knows(name)
            name = path.name
        stated_folder = root.findtext("path", "").replace("\\", "/").rpartition("/")[0]
        if not (photo := photos.find(name, path, stated_folder or root.findtext("folder", ""))):
            raise VocalError(f"{path}: there is no photo of that name under {photos.root}")
        size = numbers((root.findtext(f"size/{side}") or "0" for side in ("width", "height")), str(path))
        shapes = [_shape(thing, f"{path}: object {n}") for n, thing in enumerate(root.iterfind("object"), 1)]
        labels.claim(photo, path)
        labels.name_lists.append([shape.name for shape in shapes])
        found.append(LabelledPhoto(photo, size, shapes, is_set(root.get("verified")) or None))
    if doubtful:
        warn(f"{abridge(doubtful)}: <filename> is another photo's; the photo of the XML file's name is used")
    labels.add_photos(folder, found)
    return labels


def _shape(thing: Element, place: str) -> Shape:
    if not (name := thing.findtext("name", "").strip()):
        raise VocalError(f"{place} has no name")
    return Shape(name, _points(thing, place), is_set(thing.findtext("difficult")))


def _points(thing: Element, place: str) -> list[Point]:
    def values(parent: str, keys: list[str]) -> list[float]:
        cells = [thing.findtext(f"{parent}/{key}") for key in keys]
        return [] if None in cells else numbers(cells, place)

    if corners := values("robndbox", _FOUR_CORNERS):
        return pairs(corners)
    if turned := values("robndbox", ["cx", "cy", "w", "h", "angle"]):  # roLabelImg's
        x, y, width, height, angle = turned
        if abs(angle) > round(math.tau, 1):
            raise VocalError(f"{place}: the angle of a robndbox must be in radians, and {angle:g} is not")
        return rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2, math.degrees(angle))
    if box := values("bndbox", ["xmin", "ymin", "xmax", "ymax"]):
        rotation = thing.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
        x1, y1, x2, y2 = box
        return rectangle(x1, y1, x2, y2, numbers([rotation or "0"], place)[0])
    if any(thing.find(tag) is not None for tag in ("bndbox", "robndbox", "polygon")):
        raise VocalError(f"{place} has no bndbox with xmin, ymin, xmax and ymax")
    return []
