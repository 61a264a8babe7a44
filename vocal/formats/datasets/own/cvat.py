"""CVAT's own XML, for images or for video."""

from pathlib import Path
from xml.etree.ElementTree import Element

from vocal.formats.datasets.own.labels import LabelledPhoto, Labels, warn_of_model_labels
from vocal.formats.datasets.own.photo_index import PhotoIndex
from vocal.formats.datasets.own.roles import role_named
from vocal.formats.datasets.own.shapes import Point, Shape, ellipse, is_set, numbers, pairs, rectangle
from vocal.formats.datasets.own.xml_file import read_xml
from vocal.support.errors import VocalError
from vocal.support.files import files_under

_TYPES_WITH_EXTENT = ("any", "rectangle", "ellipse", "polygon", "mask", "cuboid")
_CUBOID = [f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "tr", "bl", "br") for axis in "xy"]


def read_cvat(scope: Path, photos: PhotoIndex) -> Labels:
    labels = Labels()
    for path in [scope] if scope.is_file() else files_under(scope, (".xml",)):
        if (root := read_xml(path)).tag != "annotations":
            continue
        found = []
        for image in [*root.iterfind("image"), *_tracked_frames(root, path, photos)]:
            name, subset = image.get("name", ""), image.get("subset", "")
            if not (photo := photos.find(name, path, subset)):
                raise VocalError(f"{path}: there is no photo {name} under {photos.root}")
            labels.claim(photo, path)
            if role := role_named(subset):
                labels.splits[photo] = role
            place = f"{path}: {name}"
            size = numbers((image.get(side) or "0" for side in ("width", "height")), place)
            found.append(LabelledPhoto(photo, size, [_shape(drawn, place) for drawn in image]))
        declared = [
            label.findtext("name", "").strip()
            for label in root.iterfind("meta//labels/label")
            if (label.findtext("type") or "any") in _TYPES_WITH_EXTENT
        ]
        labels.name_lists.append(declared + [shape.name for photo in found for shape in photo.shapes])
        warn_of_model_labels(path, len(root.findall(".//*[@source='auto']")))
        labels.add_photos(path, found)
    return labels


def _tracked_frames(root: Element, path: Path, photos: PhotoIndex) -> list[Element]:
    """As CVAT would write them for images. It lists a track's shape in every frame, interpolated or not."""
    tracks = root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise VocalError(f'{path} has tracks of several tasks; export it as "CVAT for images"')
    size = {side: root.findtext(f"meta//original_size/{side}", "") for side in ("width", "height")}
    frames: dict[str, Element] = {}
    for track in tracks:
        for drawn in track:
            if is_set(drawn.get("outside")):
                continue
            if not photos.knows(name := f"frame_{drawn.get('frame', ''):0>6}"):
                raise VocalError(
                    f"{path} has tracks, but there is no photo {name} under {photos.root}; "
                    'export it as "CVAT for images", with the images'
                )
            drawn.set("label", track.get("label", ""))
            frames.setdefault(name, Element("image", size, name=name)).append(drawn)
    return list(frames.values())


def _shape(drawn: Element, place: str) -> Shape:
    if not (name := drawn.get("label", "").strip()):
        raise VocalError(f"{place}: a {drawn.tag} has no label")
    difficult = is_set(drawn.findtext("attribute[@name='difficult']"))
    group = drawn.get("group_id", "0") if drawn.tag in ("polygon", "mask") else "0"
    points = _points(drawn, f"{place}: the {drawn.tag} of {name}")
    return Shape(name, points, difficult, None if group == "0" else group)


def _points(drawn: Element, place: str) -> list[Point]:
    def values(*keys: str) -> list[float]:
        if missing := [key for key in keys if key not in drawn.attrib]:
            raise VocalError(f"{place} has no {missing[0]}")
        return numbers(map(drawn.get, keys), place)

    (degrees,) = numbers([drawn.get("rotation") or "0"], place)
    match drawn.tag:
        case "box":
            x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
            return rectangle(x1, y1, x2, y2, degrees)
        case "ellipse":
            x, y, across, down = values("cx", "cy", "rx", "ry")
            return ellipse(x, y, across, down, degrees)
        case "polygon":
            points = [numbers(point.split(","), place) for point in drawn.get("points", "").split(";")]
            if any(len(point) != 2 for point in points):
                raise VocalError(f"{place}: its points must be x,y;x,y and so on")
            return [(x, y) for x, y in points]
        case "mask":
            x, y, width, height = values("left", "top", "width", "height")
            return rectangle(x, y, x + width, y + height)
        case "cuboid":
            return pairs(values(*_CUBOID))
    return []
