"""The folder that `vocal detect` fills: drawings and exports, which all tell of one run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vocal.formats.detections import PhotoResult
from vocal.formats.exports import EXPORTS, drawing_file, export_names, format_of
from vocal.formats.photos import PHOTO_SUFFIXES
from vocal.formats.yolo_images import IMAGES, image_file, image_files, is_in_place
from vocal.jobs.unrecorded import has_yolo_images, looks_like_output, untouched_files
from vocal.support.errors import VocalError, warn
from vocal.support.files import files_under
from vocal.support.outputs import OutputFolder, hash_of

_COMMAND = "detect"


def opened(root: Path) -> OutputFolder:
    out = OutputFolder(root, _COMMAND)
    if not out.recorded:
        for name in untouched_files(root):
            out.adopt(name)
    return out


def claim_photos(out: OutputFolder, photos: Mapping[str, Path], form: str) -> None:
    """Refuses now, and not after the last photo, if the run would replace a file of the user's."""
    copied = [name for name in photos if form == "yolo" and not is_in_place(name, photos[name], out.root)]
    out.claim([*export_names(form, photos), *map(image_file, copied), *map(drawing_file, photos)])


def export(
    out: OutputFolder, photos: Mapping[str, Path], results: Sequence[PhotoResult], names: list[str], form: str
) -> None:
    files = EXPORTS[form](results, names)
    out.claim(files)
    for photo in results if form == "yolo" else ():
        for name, content in image_files(photo.name, photos[photo.name], out.root).items():
            out.write(name, content)
    for name, content in files.items():
        out.write(name, content)


def finish(
    out: OutputFolder,
    photos: Mapping[str, Path],
    results: Sequence[PhotoResult],
    names: list[str],
    keep: list[str],
) -> None:
    """Remove what earlier runs left that does not fit this one's `results`, and is not in `keep`."""
    inputs = {path.resolve() for path in photos.values()}  # they may be the copies of an earlier run
    keep = keep + [name for name in out.recorded if (out.root / name).resolve() in inputs]
    for other in EXPORTS.keys() - set(map(format_of, out.written)):
        earlier = sorted(name for name in out.recorded if format_of(name) == other)
        if edited := next(filter(out.is_users, earlier), None):
            warn(f"{out.root / edited} has your edits, so the earlier {other} export is kept as it is")
        # Whole or not at all: labels mean nothing without their names.
        if edited or (earlier and results and _still_holds(out, earlier, results, names, other)):
            keep += earlier
    out.finish(keep)


def is_output_folder(root: Path) -> bool:
    try:
        return looks_like_output(root) or bool(OutputFolder(root, _COMMAND).recorded)
    except VocalError:  # it has a record, though not one that can be read
        return True


def copies_in(root: Path) -> set[Path]:
    """The photos that a YOLO export put into the folder."""
    with suppress(VocalError):
        if recorded := OutputFolder(root, _COMMAND).recorded:
            return {root / name for name in recorded}
    return set(files_under(root / IMAGES, PHOTO_SUFFIXES)) if has_yolo_images(root) else set()


def _still_holds(
    out: OutputFolder, earlier: list[str], results: Sequence[PhotoResult], names: list[str], form: str
) -> bool:
    try:
        wanted = {name: hash_of(content) for name, content in EXPORTS[form](results, names).items()}
    except VocalError:
        return False
    return wanted == {
        name: out.own_hash(name) for name in earlier if not name.lower().endswith(PHOTO_SUFFIXES)
    }
