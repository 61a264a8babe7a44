"""Examples as a folder of pictures for each class."""

from pathlib import Path

from vocal.classes import Example, GivenClass
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under


def classes_in_folders(root: Path) -> list[GivenClass]:
    if not root.is_dir():
        raise VocalError(f"{root} is not a folder")
    pictures: dict[str, list[Example]] = {}
    for path in files_under(root, PHOTO_SUFFIXES):
        pictures.setdefault("" if path.parent == root else path.relative_to(root).parts[0], []).append(
            Example(path)
        )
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
