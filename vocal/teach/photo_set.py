"""The photos of a project. They are only ever read."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from vocal.formats.photos import PHOTO_SUFFIXES, open_photo, pages_of, upright_size
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import files_under, stamp_of
from vocal.teach.records import Size

MAX_PHOTOS = 100_000
_MISSING = "not in the folder any more; put it back to use its answers"


class PhotoSet:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise VocalError(f"{root} is not a folder; `vocal teach` takes a folder of photos")
        self.root = Path(os.path.normpath(root.absolute()))
        names = [path.relative_to(self.root).as_posix() for path in files_under(self.root, PHOTO_SUFFIXES)]
        if unnamed := [name for name in names if name.encode(errors="replace").decode() != name]:
            warn(
                f"skipped photos whose names are not UTF-8; rename them: {abridge(list(map(ascii, unnamed)))}"
            )
        self.names = sorted(set(names) - set(unnamed), key=_natural)
        if not 0 < len(self.names) <= MAX_PHOTOS:
            raise VocalError(f"{root} has {len(self.names):,} photos; it needs from 1 to {MAX_PHOTOS:,}")
        self.index_of = {name: index for index, name in enumerate(self.names)}
        self.faults: dict[str, str] = {}
        self.on_opened: Callable[[str, Size], None] = lambda name, size: None
        self._sizes: dict[
            str, tuple[object, Size | None]
        ] = {}  # of those that were decoded, with their stamps

    def path(self, name: str) -> Path:
        return self.root / name

    def source(self, name: str) -> Path:
        """For a `Detector`. Of a TIFF with several pages it is the first, which `open` gives too."""
        return pages_of(self.path(name))[0]

    def open(self, name: str) -> Image.Image:
        """A failure is noted in `faults`, until the photo opens again."""
        stamp = stamp_of(self.path(name)) if name in self.index_of else None
        try:
            if not stamp:
                raise VocalError(_MISSING)
            photo = open_photo(self.path(name))
        except VocalError as error:
            self._sizes[name] = stamp, None
            self.faults[name] = fault = str(error).removeprefix(f"{self.path(name)}: ")
            raise VocalError(f"{name}: {fault}") from None
        self._sizes[name] = stamp, photo.size
        self.faults.pop(name, None)
        self.on_opened(name, photo.size)
        return photo

    def size(self, name: str) -> Size | None:
        """None if it cannot be read. It is decoded once, unless it changes."""
        if name not in self._sizes or self._sizes[name][0] != stamp_of(self.path(name)):
            try:
                self.open(name)
            except VocalError:
                return None
        return self._sizes[name][1]

    def stated_size(self, name: str) -> Size | None:
        """The same from the file's header alone, which is far quicker."""
        try:
            return (
                upright_size(self.path(name)) if name in self.index_of and name not in self.faults else None
            )
        except VocalError:
            return None


def _natural(name: str) -> tuple[list[str], str]:
    """2.jpg comes before 10.jpg."""
    return [part.zfill(20) if part.isdigit() else part.casefold() for part in re.split(r"(\d+)", name)], name
