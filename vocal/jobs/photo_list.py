"""The photos that a command's paths stand for."""

import os
from collections.abc import Sequence
from pathlib import Path

from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError
from vocal.support.files import files_under

DRAWN = "drawn"
_PHONE_SUFFIXES = (".heic", ".heif")  # listed, so that the user hears that they cannot be read


def list_photos(paths: Sequence[Path], out: Path) -> dict[str, Path]:
    """By name relative to the folder that holds them all. Earlier drawings are no input."""
    if out.exists() and not out.is_dir():
        raise VocalError(f"{out} is a file; --out takes a folder")
    paths, drawn = [Path(os.path.normpath(path.absolute())) for path in paths], (out / DRAWN).resolve()
    found = []
    for path in paths:
        if not path.exists():
            raise VocalError(f"{path}: no such file or folder")
        if path.resolve().is_relative_to(drawn):
            raise VocalError(f"{path} would be drawn over; choose another folder for --out")
        found += files_under(path, PHOTO_SUFFIXES + _PHONE_SUFFIXES) if path.is_dir() else [path]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    photos = {
        path.relative_to(root).as_posix(): path for path in found if not path.resolve().is_relative_to(drawn)
    }
    if not photos:
        raise VocalError(f"no photo is in {', '.join(map(str, paths))}")
    return photos
