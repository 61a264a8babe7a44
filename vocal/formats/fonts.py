"""Finding, among the installed fonts, one for each letter of a label."""

import os
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont

from vocal.support.errors import warn_once
from vocal.support.files import files_under

Font = ImageFont.FreeTypeFont

# Pillow's own font has Latin letters only. These cover more scripts, on Linux, macOS and Windows.
_PREFERRED = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "msyh.ttc", "DejaVuSans.ttf", "arial.ttf")
_FOLDERS = (
    "~/.fonts",
    "~/.local/share/fonts",
    "/usr/local/share/fonts",
    "/usr/share/fonts",
    "~/Library/Fonts",
    "/Library/Fonts",
    "/System/Library/Fonts",
    "$LOCALAPPDATA/Microsoft/Windows/Fonts",
    "$WINDIR/Fonts",
)
_NO_LETTER, _PROBE_SIZE = "\uffff", 24


@cache
def installed_fonts() -> list[str]:
    """Files, with plain faces before bold and slanted ones, whose names are longer."""
    folders = (Path(os.path.expandvars(folder)).expanduser() for folder in _FOLDERS)
    files = [file for folder in folders for file in files_under(folder, (".ttf", ".ttc", ".otf"))]
    files.sort(key=lambda file: ("Regular" not in file.name, len(file.name)))
    return [str(file) for file in files if "LastResort" not in file.name]  # it has a square for everything


@lru_cache
def font_at(size: int, file: str | None = None) -> Font:
    """Without a file, the usual font."""
    for name in (file,) if file else _PREFERRED:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    font = ImageFont.load_default(size)
    assert isinstance(font, Font)
    return font


def runs(label: str, size: int) -> list[tuple[str, Font]]:
    """The label in pieces, each with a font that has its letters. It warns of letters that none has."""
    pieces: list[tuple[str, str | None]] = []
    lacking = ""
    for letter in label:
        last = pieces[-1][1] if pieces else None
        # Staying with one font keeps joined and right-to-left scripts whole.
        if letter.isspace() or not letter.isprintable() or _has(last, letter):
            file = last
        else:
            file = next((file for file in (None, *installed_fonts()) if _has(file, letter)), last)
            lacking += letter * (file == last)
        pieces.append((pieces.pop()[0] + letter if pieces and file == last else letter, file))
    if lacking:
        warn_once(
            f"no installed font has the letters {lacking}, so they are drawn as squares; install one that "
            "does, such as Noto Sans (on Debian and Ubuntu: apt install fonts-noto fonts-noto-cjk)"
        )
    return [(text, font_at(size, file)) for text, file in pieces]


@cache
def _has(file: str | None, letter: str) -> bool:
    """A font draws all that it lacks as one and the same shape."""
    try:
        font = _probe(file)
        return bytes(font.getmask(letter)) != bytes(font.getmask(_NO_LETTER))
    except OSError:
        return False


@lru_cache(512)
def _probe(file: str | None) -> Font:
    return font_at(_PROBE_SIZE, file).font_variant(layout_engine=ImageFont.Layout.BASIC)
