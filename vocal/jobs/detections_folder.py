"""The folder that `vocal detect` fills: drawings and exports, which all tell of one run."""

from collections.abc import Collection, Sequence
from pathlib import Path

from vocal.formats.detections import PhotoResult
from vocal.formats.exports import EXPORTS, drawing_file, export_names, format_of
from vocal.jobs.unrecorded import looks_like_output, untouched_files
from vocal.support.errors import VocalError, warn
from vocal.support.outputs import OutputFolder, hash_of

_COMMAND = "detect"


def claim_folder(root: Path, photos: Collection[str], form: str) -> OutputFolder:
    """Refuses now, and not after the last photo, if the run would replace a file of the user's."""
    out = OutputFolder(root, _COMMAND)
    if not out.recorded:
        for name in untouched_files(root):
            out.adopt(name)
    out.claim([*export_names(form, photos), *map(drawing_file, photos)])
    return out


def export(out: OutputFolder, results: Sequence[PhotoResult], names: list[str], form: str) -> None:
    """Write one format, and remove what earlier runs left that does not fit this one."""
    files = EXPORTS[form](results, names)
    out.claim(files)
    for name, content in files.items():
        out.write(name, content)
    keep = [drawing_file(photo.name) for photo in results]
    for other in EXPORTS.keys() - {form}:
        earlier = sorted(name for name in out.recorded if format_of(name) == other)
        if edited := next(filter(out.is_users, earlier), None):
            warn(f"{out.root / edited} has your edits, so the earlier {other} export is kept as it is")
        # Whole or not at all: labels mean nothing without their names.
        if edited or (earlier and _still_holds(out, earlier, results, names, other)):
            keep += earlier
    out.finish(keep)


def is_output_folder(root: Path) -> bool:
    try:
        return looks_like_output(root) or bool(OutputFolder(root, _COMMAND).recorded)
    except VocalError:  # it has a record, though not one that can be read
        return True


def _still_holds(
    out: OutputFolder, earlier: list[str], results: Sequence[PhotoResult], names: list[str], form: str
) -> bool:
    try:
        wanted = {name: hash_of(content) for name, content in EXPORTS[form](results, names).items()}
    except VocalError:
        return False
    return wanted == {name: out.own_hash(name) for name in earlier}
