"""Pascal VOC: one XML file a photo."""

from pathlib import Path
from xml.etree import ElementTree

from vocal.formats.datasets.coco_format import Part
from vocal.formats.datasets.own.converted import Converted, numbers
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.photos import upright_size
from vocal.support.errors import VocalError
from vocal.support.files import files_under, read_bytes


def voc_parts(folder: Path, photos: PhotoIndex) -> list[Part]:
    """`difficult` objects count as any other, as in most exports to other formats."""
    converted, count = Converted(folder), 0
    for path in files_under(folder, (".xml",)):
        root = _parse(path)
        if root.tag != "annotation":
            continue
        # The file's own name goes first: renaming both files leaves the name inside stale.
        photo = photos.find(path.stem, path) or photos.find(root.findtext("filename", ""), path)
        if photo is None:
            raise VocalError(f"{path}: there is no photo of that name in data.root")
        width, height = numbers(
            (root.findtext(f"size/{side}") or "0" for side in ("width", "height")), str(path)
        )
        boxes = []
        for number, thing in enumerate(root.iterfind("object"), start=1):
            place = f"{path}: object {number}"
            if not (name := thing.findtext("name", "").strip()):
                raise VocalError(f"{place} has no name")
            corners = [thing.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
            if None in corners:
                raise VocalError(f"{place} has no bndbox with xmin, ymin, xmax and ymax")
            boxes.append((name, numbers(corners, place)))
        size = (round(width), round(height)) if min(width, height) >= 1 else upright_size(photo)
        converted.add(photo, size, boxes)
        count += 1
    return [converted.part()] if count else []


def is_annotation(path: Path) -> bool:
    return _parse(path).tag == "annotation"


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise VocalError(f"{path}: not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
