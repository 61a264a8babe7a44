"""Examples and negatives as users give them: folders of pictures, a labelled dataset, or Python values."""

from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, cast

from PIL import Image

from vocal.classes import Example, GivenClass, PhotoSource, with_short_names_apart
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import find_dataset
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.own.unpack import unpacked
from vocal.formats.datasets.own.unread import refuse_unread_labels
from vocal.formats.encoded import content_of, is_encoded
from vocal.formats.photos import example_photos, pages_of, photos_in
from vocal.formats.vocabularies.fields import checked_box
from vocal.support.errors import VocalError, abridge, warn

Boxed = tuple[PhotoSource, Sequence[float]] | Mapping[str, Any]
Pictures = PhotoSource | Boxed | Sequence[PhotoSource | Boxed]


def classes_shown(
    examples: str | PathLike[str] | Mapping[str, Pictures],
) -> tuple[list[GivenClass], list[Example]]:
    """The classes with their examples, and the photos that a dataset says show none of them."""
    if isinstance(examples, Mapping):
        listed = {str(name): as_examples(pictures, name) for name, pictures in examples.items()}
        given = [GivenClass(name, examples=shown, in_words=not shown) for name, shown in listed.items()]
        return with_short_names_apart(given), []
    if not isinstance(examples, str | PathLike):
        raise VocalError("examples must be a dataset, a folder, or a dict from each name to its pictures")
    if params := find_dataset(Path(examples)):
        return classes_of(read_own_dataset(params, 0, scoring=False), None, 0)
    refuse_unread_labels(root := unpacked(Path(examples)))
    return with_short_names_apart(_classes_in_folders(root)), []


def as_examples(pictures: Pictures, place: str) -> list[Example]:
    """One or a list of: a photo, a folder, a pair of a photo and a box, or a dict of `image` and `box`."""
    several = isinstance(pictures, Sequence) and not _is_picture(pictures) and not _is_pair(pictures)
    examples, contents = [], dict[int, bytes]()
    for item in cast(Sequence[Any], pictures if several else [pictures]):
        if isinstance(item, Mapping):
            if "image" not in item or item.keys() - {"image", "box"}:
                raise VocalError(f"{place}: a dict for a picture has the keys image and box")
            item = item["image"] if item.get("box") is None else (item["image"], item["box"])
        photo = item[0] if _is_pair(item) else item
        if not _is_picture(photo):
            raise VocalError(f"{place}: a picture is a photo, or a pair of a photo and one box")
        if is_encoded(photo):  # read now and once: the file may be closed before the next fit, or be a pipe
            photo = contents.get(id(photo)) or contents.setdefault(id(photo), content_of(photo))
        if _is_pair(item):
            examples.append(Example(photo, checked_box(item[1], place)))
        elif isinstance(photo, Example):
            examples.append(photo)
        else:
            is_folder = isinstance(photo, str | PathLike) and Path(photo).is_dir()
            examples += map(Example, photos_in(example_photos(Path(photo), place) if is_folder else [photo]))
    return examples


def _is_pair(item: Any) -> bool:
    if not isinstance(item, tuple | list) or len(item) != 2 or is_encoded(item[1]):
        return False
    box = item[1]
    return getattr(box, "ndim", None) == 1 or (
        isinstance(box, tuple | list) and all(isinstance(c, Real) for c in box)
    )


def _is_picture(item: Any) -> bool:
    """The boxes (N, 4) of `(photo, boxes)` would otherwise pass for a narrow grey picture."""
    if hasattr(item, "shape"):
        return tuple(item.shape[1:]) != (4,)
    return isinstance(item, str | PathLike | Image.Image | Example) or is_encoded(item)


def _classes_in_folders(root: Path) -> list[GivenClass]:
    pictures: dict[str, list[Example]] = {}
    for path in example_photos(root, "examples"):
        name = "" if path.parent == root else path.relative_to(root).parts[0]
        pictures.setdefault(name, []).extend(map(Example, pages_of(path)))
    loose = pictures.pop("", [])
    if not pictures:
        raise VocalError(
            f"{root} has no folder of pictures; it needs one for each class, such as {root / 'mug'}"
        )
    if loose:
        warn(f"{root}: skipped {len(loose)} pictures that are in no class's folder")
    folders = [path.name for path in sorted(root.iterdir()) if path.is_dir() and path.name[0] not in "._"]
    if empty := [name for name in folders if name not in pictures]:
        warn(f"{root}: skipped folders without a picture: {abridge(empty)}")
    return [GivenClass(name, examples=examples, in_words=False) for name, examples in pictures.items()]
