"""A dataset that is still in its ZIP file."""

import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path

from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.support.cache import cache_folder, digest
from vocal.support.errors import VocalError

MAX_BYTES, MAX_FILES, _MAX_DEPTH = 20 * 10**9, 500_000, 50
_MAX_RATIO, _ANY_RATIO_BYTES = 100, 100 * 10**6
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # with others, Python inflates past the stated size
_ENCRYPTED = 1


def unpacking_folder(key: str) -> Path:
    return cache_folder().absolute() / "unpacked" / key[:16]


def unpacked(path: Path) -> Path:
    """The folder of a ZIP file's content, which is unpacked into the cache once. Any other path stays."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    try:
        with zipfile.ZipFile(path, metadata_encoding="utf-8") as zipped:
            members = _checked_members(zipped, path)
            key = digest([(member.filename, member.file_size, member.CRC) for member in members])
            if not (folder := unpacking_folder(key) / path.name).is_dir():
                _extract(zipped, members, folder, path)
    except UnicodeDecodeError:
        raise VocalError(f"{path}: its file names are not UTF-8; unpack it, and give the folder") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise VocalError(f"{path}: not a whole ZIP file: {error}") from None
    except OSError as error:
        raise VocalError(f"{path}: cannot unpack it: {error}") from None
    return _without_wrapper(folder)


def _parts(member: zipfile.ZipInfo) -> list[str]:
    return re.split(r"[/\\]", member.filename)


def _checked_members(zipped: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    """From the table of contents alone. No member can give more bytes than that states."""
    members = zipped.infolist()
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or size > min(
        MAX_BYTES, max(_ANY_RATIO_BYTES, _MAX_RATIO * path.stat().st_size)
    ):
        raise VocalError(
            f"{path} unpacks to {size // 10**6:,} MB in {len(members):,} files; the limit is "
            f"{MAX_BYTES // 10**9} GB, {_MAX_RATIO} times its own size and {MAX_FILES:,} files"
        )
    files = _files_among(members)
    rooted = all(member.filename[0] in "/\\" for member in files)  # some tools call the archive's top "/"
    for member in files:
        parts, place = _parts(member), f"{path}: {member.filename[:200]!r}"
        if not (parts[0] or rooted) or any(part == ".." or re.match(r"[A-Za-z]:", part) for part in parts):
            raise VocalError(f"{place} is a path outside the ZIP file")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise VocalError(f"{place} is a link, and only files are unpacked")
        if len(parts) > _MAX_DEPTH:
            raise VocalError(f"{place} lies deeper than the limit of {_MAX_DEPTH} folders")
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            raise VocalError(f"{place} is encrypted or unusually compressed; unpack it, and give the folder")
    return files


def _files_among(members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """Without the entries of folders, with or without their slash, and without exact repeats."""
    places = [tuple(part for part in _parts(member) if part not in ("", ".")) for member in members]
    folders = {place[:end] for place in places for end in range(min(len(place), _MAX_DEPTH))} | {()}
    files = {
        (place, member.file_size, member.CRC): member
        for place, member in zip(places, members, strict=True)
        if ".." in place or (place and _parts(member)[-1] and (member.file_size or place not in folders))
    }
    return list(files.values())


def _extract(zipped: zipfile.ZipFile, members: list[zipfile.ZipInfo], folder: Path, path: Path) -> None:
    """The folder appears only when it is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    if sum(member.file_size for member in members) > shutil.disk_usage(folder.parent).free:
        raise VocalError(f"{path}: no room to unpack it in {folder.parent}; VOCAL_CACHE names another place")
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=folder.parent) as scratch:
        (content := Path(scratch, "content")).mkdir()
        for member in members:
            if (file := content.joinpath(*_parts(member))).exists():
                raise VocalError(f"{path} holds {member.filename!r} twice")
            file.parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(member) as source, file.open("wb") as target:
                shutil.copyfileobj(source, target)
        try:
            content.rename(folder)
        except OSError:
            if not folder.is_dir():  # or else another process was quicker
                raise


def _without_wrapper(folder: Path) -> Path:
    """A zipped folder holds that folder. One with photos in it may be a class of cut-outs, and stays."""
    inside = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    if len(inside) != 1 or not inside[0].is_dir():
        return folder
    has_photos = any(path.name.lower().endswith(PHOTO_SUFFIXES) for path in inside[0].iterdir())
    return folder if has_photos else inside[0]
