"""File names that Windows and macOS can hold too, so that an export can be copied anywhere."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath

from vocal.support.cache import digest

_FORBIDDEN = re.compile(
    r'[<>:"\\|?*\x00-\x1f\ud800-\udfff]|[. ]\Z'
    r"|^(?=(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|\Z))",  # the start of a device's name
    re.IGNORECASE,
)
# Windows allows a path 260 characters, and other systems a name 255 bytes. The rest is for the output folder
# and for added suffixes.
_MAX_CHARACTERS, _MAX_PART_BYTES = 200, 230


def portable_names(names: Iterable[str]) -> dict[str, str]:
    """For relative paths with forward slashes. One that has to change gets `~` and a hash."""
    portable, files, stems = {}, set[str](), dict[str, str]()
    for name in sorted(names, key=lambda name: (_folded(name), name)):
        path = PurePosixPath(*(_FORBIDDEN.sub("_", part) for part in name.split("/")))
        stem = str(path.with_suffix(""))  # a label file has another suffix, and a drawing one more
        clashes = {_folded(str(path)), _folded(stem)} & files or stems.setdefault(_folded(stem), stem) != stem
        if len(str(path)) > _MAX_CHARACTERS or any(
            len(part.encode()) > _MAX_PART_BYTES for part in path.parts
        ):
            path = PurePosixPath(path.stem[:50] + path.suffix[:10])
        if clashes or str(path) != name:
            path = path.with_stem(f"{path.stem}~{digest(name)[:8]}")
        files.add(_folded(str(path)))
        portable[name] = str(path)
    return portable


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
