"""Finding the photo that an annotation means, however the dataset was moved or exported."""

import unicodedata
from pathlib import Path, PureWindowsPath

from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.errors import VocalError, abridge
from vocal.support.files import files_under


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def stem_key(name: str) -> str:
    """What a photo's name has in common on every system, with or without its folder and suffix."""
    path = PureWindowsPath(_folded(name.strip()))  # it understands both kinds of slash
    return path.stem if path.suffix in PHOTO_SUFFIXES else path.name


class PhotoIndex:
    def __init__(self, root: Path) -> None:
        self.paths = files_under(root, PHOTO_SUFFIXES)
        if not self.paths:
            raise VocalError(f"data.root: {root} holds no photo")
        self._by_stem: dict[str, list[Path]] = {}
        for path in self.paths:
            self._by_stem.setdefault(stem_key(path.name), []).append(path)

    def find(self, name: str, annotation: Path) -> Path | None:
        """Among photos of one name, the nearest to the path that is given, and then to the annotation."""
        given = PureWindowsPath(_folded(name)).parts
        near = {*map(_folded, annotation.parts), *_folded(annotation.stem).split("_")}

        def fit(path: Path) -> tuple[int, int, bool]:
            parts = [_folded(part) for part in path.parts]
            tail = max(
                size for size in range(len(given) + 1) if not size or tuple(parts[-size:]) == given[-size:]
            )
            return tail, len(near.intersection(parts[:-1])), path.suffix.lower() != ".png"  # masks are PNGs

        candidates = self._by_stem.get(stem_key(name), [])
        best = max(map(fit, candidates), default=None)
        if len(found := [path for path in candidates if fit(path) == best]) > 1:
            raise VocalError(f"{annotation}: {name} could be any of {abridge(list(map(str, found)), 3)}")
        return found[0] if found else None
