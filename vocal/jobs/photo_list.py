"""The photos and videos that a command's paths stand for."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from vocal.formats.exports import DRAWN
from vocal.formats.photos import PHOTO_SUFFIXES, file_and_page, pages_of
from vocal.formats.portable_names import portable_names
from vocal.formats.tool_exports import TOOL_FILES
from vocal.formats.video import VIDEO_SUFFIXES, is_video
from vocal.formats.yolo_images import IMAGES
from vocal.support.errors import VocalError
from vocal.support.files import files_under
from vocal.support.output_record import OutputRecord, record_path


def list_inputs(paths: Sequence[Path], out: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """The photos and the videos. A video takes long, so it counts only if it is named itself."""
    kinds = {path: is_video(path) for path in paths}
    videos, others = ([path for path in kinds if kinds[path] == wanted] for wanted in (True, False))
    return _listed(others, out) if others else {}, _listed(videos, out) if videos else {}


def output_names(photos: Mapping[str, Path]) -> dict[str, str]:
    """The name of each photo's drawing, copy and labels. A TIFF's page has no suffix, and gets one."""
    spelt = {name: f"{name}.jpg" if file_and_page(path)[1] else name for name, path in photos.items()}
    if page := next((name for name, file in spelt.items() if file != name and file in photos), None):
        raise VocalError(f"{spelt[page]} and the page {page} would share one drawing; rename one")
    portable = portable_names(spelt.values())
    return {name: portable[file] for name, file in spelt.items()}


def _listed(paths: Sequence[Path], out: Path) -> dict[str, Path]:
    """By name relative to the folder that holds them all. Earlier drawings and copies are no input."""
    paths, drawn = [Path(os.path.normpath(path.absolute())) for path in paths], (out / DRAWN).resolve()
    found = []
    for path in paths:
        if not file_and_page(path)[0].exists():
            raise VocalError(f"{path}: no such file or folder")
        if path.resolve().is_relative_to(drawn):
            raise VocalError(f"{path} would be drawn over; choose another folder for --out")
        found += _photos_under(path) if path.is_dir() else [path]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    pages = (page for path in found if not path.resolve().is_relative_to(drawn) for page in pages_of(path))
    photos = {page.relative_to(root).as_posix(): page for page in pages}
    if not photos:
        videos = [video for path in paths for video in files_under(path, VIDEO_SUFFIXES)]
        hint = f"; a video must be named itself, as in: vocal detect {videos[0]}" if videos else ""
        raise VocalError(f"no photo is in {', '.join(map(str, paths))}{hint}")
    return photos


def _photos_under(folder: Path) -> list[Path]:
    """Without the drawings of any output folder in it, or of itself, and without the copies in its images/.

    Asked for images/ itself, it leaves out only a copy that stands beside its original.
    """
    copies, found = cache(_written_in), files_under(folder, PHOTO_SUFFIXES)
    stems = Counter(path.with_suffix("") for path in found)

    def is_copy(path: Path) -> bool:
        return any(
            parent.name in (IMAGES, *TOOL_FILES)
            and (parent.parent.is_relative_to(folder) or stems[path.with_suffix("")] > 1)
            and path in copies(parent.parent)
            for parent in path.parents
        )

    def is_drawing(path: Path) -> bool:
        parents = path.relative_to(folder).parents
        return any(
            parent.name == DRAWN and record_path(folder / parent.parent, "detect").exists()
            for parent in parents
        )

    return [path for path in found if not is_drawing(path) and not is_copy(path)]


def _written_in(root: Path) -> set[Path]:
    with suppress(VocalError):
        return {root / name for name in OutputRecord(root, "detect").hashes}
    return set()
