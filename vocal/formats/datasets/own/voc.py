"""Pascal VOC: one XML file a photo."""

from pathlib import Path
from xml.etree import ElementTree

from vocal.formats.datasets.own.labels import Labels, numbers
from vocal.formats.datasets.own.photo_index import PhotoIndex, stem_key
from vocal.formats.photos import upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under, read_bytes


def read_voc(folder: Path, photos: PhotoIndex) -> Labels:
    """`difficult` objects count as any other, as in most exports to other formats."""
    labels, found, doubtful = Labels(), [], []
    for path in files_under(folder, (".xml",)):
        root = _parse(path)
        if root.tag != "annotation":
            continue
        name = root.findtext("filename", "")
        # Renaming or copying both files leaves the name inside stale.
        if stem_key(name) not in (own := stem_key(path.name), stem_key(own)) and photos.knows(path.name):
            doubtful += [path.name] * photos.knows(name)
            name = path.name
        stated_folder = root.findtext("path", "").replace("\\", "/").rpartition("/")[0]
        if not (photo := photos.find(name, path, stated_folder or root.findtext("folder", ""))):
            raise VocalError(f"{path}: there is no photo of that name under {photos.root}")
        width, height = numbers(
            (root.findtext(f"size/{side}") or "0" for side in ("width", "height")), str(path)
        )
        boxes = [_box(thing, f"{path}: object {n}") for n, thing in enumerate(root.iterfind("object"), 1)]
        size = (round(width), round(height)) if min(width, height) >= 1 else upright_size(photo)
        labels.claim(photo, path)
        labels.name_lists.append([name for name, _ in boxes])
        found.append((photo, size, boxes))
    if doubtful:
        warn(f"{abridge(doubtful)}: <filename> is another photo's; the photo of the XML file's name is used")
    labels.add_photos(folder, found)
    return labels


def _box(thing: ElementTree.Element, place: str) -> tuple[str, list[float]]:
    if not (name := thing.findtext("name", "").strip()):
        raise VocalError(f"{place} has no name")
    corners = [thing.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
    if None in corners:
        raise VocalError(f"{place} has no bndbox with xmin, ymin, xmax and ymax")
    return name, numbers(corners, place)


def root_tag(path: Path) -> str:
    return _parse(path).tag


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise VocalError(f"{path}: not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
