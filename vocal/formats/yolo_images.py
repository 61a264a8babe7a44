"""A YOLO dataset's images/: photos in which every tool sees the pixels that the labels refer to."""

import io
from pathlib import Path, PurePosixPath

from PIL import Image

from vocal.formats.photos import is_plain, open_photo

IMAGES = "images"
_WIDELY_READ = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def image_file(photo_name: str) -> str:
    path = PurePosixPath(IMAGES, photo_name)
    return str(path if path.suffix.lower() in _WIDELY_READ else path.with_suffix(".jpg"))


def image_files(photo_name: str, photo: Path, root: Path) -> dict[str, bytes]:
    """For the dataset in `root`: a copy, or the upright 8-bit picture. Nothing if the photo is there."""
    name = image_file(photo_name)
    return {} if is_in_place(photo_name, photo, root) else {name: copy_of(photo, name)}


def copy_of(photo: Path, name: str) -> bytes:
    """The file itself, or else the upright 8-bit picture in the format of `name`."""
    if is_plain(photo):
        return photo.read_bytes()
    form = Image.registered_extensions()[PurePosixPath(name).suffix.lower()]
    open_photo(photo).save(content := io.BytesIO(), form, **({} if form == "TIFF" else {"quality": 95}))
    return content.getvalue()


def is_in_place(photo_name: str, photo: Path, root: Path) -> bool:
    return (root / image_file(photo_name)).resolve() == photo.resolve()
