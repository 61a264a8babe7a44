"""Writing results without losing the user's files or an earlier run's, one process at a time."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock

from vocal.support.errors import VocalError, abridge
from vocal.support.files import remove_scratch, replacing, reporting
from vocal.support.output_record import GROWING, OutputRecord, file_hash


@contextmanager
def locked(lock_file: Path, target: Path, command: str) -> Iterator[None]:
    """Refuses a second process at once. It leaves neither its file nor an empty folder that it made."""
    made = [folder for folder in lock_file.parents if not os.path.lexists(folder)]
    lock = filelock.FileLock(lock_file, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise VocalError(
            f"{target} is in use by another `vocal {command.partition('-')[0]}`; wait for it, or stop it"
        ) from None
    except OSError as error:
        raise VocalError(f"{target}: cannot write it: {error.strerror}") from None
    try:
        yield
    finally:
        with suppress(OSError):  # filelock tries again if the file that it has locked is gone
            lock_file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


@contextmanager
def keeping_earlier(path: Path, command: str) -> Iterator[None]:
    """For a block that replaces one file atomically. If it changes, the earlier one stays beside it."""
    with locked(path.parent / f".{path.name[:50]}.lock", path, command):
        if not (earlier := file_hash(path.resolve())):
            yield
            return
        copies = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
        copy = next(one for one in copies if not os.path.lexists(one) or file_hash(one) == earlier)
        if is_new := not copy.exists():
            with replacing(copy) as scratch:  # first, so that a kill at any moment leaves it
                shutil.copy2(path, scratch)
        try:
            yield
        finally:
            if file_hash(path.resolve()) != earlier:
                print(f"The earlier {path.name} is now {copy}")
            elif is_new:
                copy.unlink()


@contextmanager
def output_folder(root: Path, command: str) -> Iterator["OutputFolder"]:
    if os.path.lexists(root) and not root.is_dir():
        raise VocalError(f"{root} is a file; --out takes a folder")
    with locked(root / f".vocal-{command}.lock", root, command):
        yield OutputFolder(root, command)


class OutputFolder:
    """Call `claim` before any work, then `begin`, `write` for each file, and `finish`.

    Names are relative to `root`, with forward slashes. If the folder holds another run, the new files wait in
    a hidden folder, and that run stays in its place until `finish`.
    """

    def __init__(self, root: Path, command: str) -> None:
        self.root, self._record = root, OutputRecord(root, command)
        self._run, self._written = self._record.run, set[str]()
        self._stages = root / f".vocal-{command}-unfinished"
        self._stage: Path | None = None

    def claim(self, names: Iterable[str]) -> None:
        """Raise `VocalError` unless all of them can be written with no loss. It changes nothing."""
        names = list(names)
        for folder in {(self.root / name).parent for name in names}:
            if not self._holds(folder):
                raise VocalError(f"{folder} leads out of {self.root}; choose another folder for the output")
            nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            if not nearest.is_dir():
                raise VocalError(f"{nearest} is a file, where the output needs a folder")
        if taken := [name for name in names if os.path.lexists(self.root / name) and not self._is_own(name)]:
            edited = taken[0] in self._record.hashes
            cause = "edited since VOCAL wrote it" if edited else "not recorded as VOCAL's"
            others = f" (also in the way: {abridge(taken[1:], 3)})" if taken[1:] else ""
            raise VocalError(
                f"{self.root / taken[0]}: {cause}, so it is not replaced{others}; "
                "move or delete what is in the way, or write to another folder"
            )

    def adopt(self, name: str) -> None:
        """Count an unrecorded file as the command's own. The caller has proof of that."""
        if name not in self._record.hashes and (found := self._hash_on_disk(name)):
            self._record.hashes[name] = {found}

    def begin(self, run: str) -> None:
        """`run` is a digest of the inputs and settings. Runs with the same one replace each other's files."""
        self._run = run
        if run != self._record.run and any(map(self._hash_on_disk, self._record.hashes)):
            self._stage = self._stages / run[:12]
        else:
            self._record.run = run

    def reuse(self, name: str) -> bool:
        """Whether this run has written the file before. If so, it counts as written."""
        if found := (self._stage / name).is_file() if self._stage else self._is_own(name):
            self._written.add(name)
        return found

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as scratch:
            scratch.write_bytes(content)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """The block writes to the path that it is given. It replaces no file of the user's, however new."""
        with replacing(self._stage / name) if self._stage else self._in_place(name) as scratch:
            yield scratch
        self._written.add(name)

    def recorded(self) -> dict[str, bool]:
        """Each of the command's files, and whether it is growing."""
        return {name: GROWING in known for name, known in sorted(self._record.hashes.items())}

    def growing(self, name: str) -> Path:
        """After `finish`: the path of a file that the caller changes in place, until `seal`."""
        if GROWING not in self._record.hashes.get(name, ()):
            self.claim([name])
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            self._record.add(name, GROWING)
            self._record.hashes[name] = {GROWING}
        return self.root / name

    def seal(self, name: str) -> None:
        if found := self._hash_on_disk(name):
            self._record.hashes[name] = {found}
        else:
            del self._record.hashes[name]
        self._record.save()

    def discard(self, name: str) -> None:
        """An edited file stays, as the user's."""
        if self._is_own(name):
            with reporting(self.root / name, "move or remove"):
                (self.root / name).unlink()
        del self._record.hashes[name]
        self._record.save()

    def remove_unwritten(self) -> None:
        """For a run that is written whole each time. Edited files stay."""
        for name in [] if self._stage else self._record.hashes.keys() - self._written:
            if self._is_own(name):
                with reporting(self.root / name, "move or remove"):
                    (self.root / name).unlink()
                del self._record.hashes[name]

    def finish(self, inputs: Collection[Path] = ()) -> str:
        """Says where the earlier run went, if it moved. Its files among `inputs` also stay here."""
        paths = [self._record.path, *(self.root / name for name in self._record.hashes)]
        remove_scratch(path for path in paths if self._holds(path.parent))
        aside = None
        if stage := self._stage:
            self.claim(self._written)
            with reporting(self.root, "move or remove"):
                aside = self._make_room(stage, {path.resolve() for path in inputs})
            for name in sorted(self._written):
                with self._in_place(name) as scratch:
                    (stage / name).replace(scratch)
        self._record.save()
        self._stage = None  # later files go to their places
        shutil.rmtree(self._stages, ignore_errors=True)
        return f"The earlier results are now in {aside}" if aside else ""

    @contextmanager
    def _in_place(self, name: str) -> Iterator[Path]:
        self.claim([name])
        with replacing(self.root / name) as scratch:
            yield scratch
            self.claim([name])
            self._record.add(name, new := str(file_hash(scratch)))
        self._record.hashes[name] = {new}

    def _make_room(self, stage: Path, inputs: set[Path]) -> Path | None:
        """Move the earlier run away, unless the new one has all that it has."""
        record, aside = self._record, None
        earlier = {name: found for name in record.hashes if (found := self._hash_on_disk(name))}
        if any(name not in self._written or file_hash(stage / name) != earlier[name] for name in earlier):
            aside = self._folder_for(earlier)
            with replacing(aside / record.path.name) as scratch:
                shutil.copy2(record.path, scratch)
            for name in earlier:
                if (self.root / name).resolve() in inputs:
                    with replacing(aside / name) as scratch:
                        shutil.copy2(self.root / name, scratch)
                    continue
                (aside / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self.root / name, aside / name)
                with suppress(OSError):  # ends at the first folder that is not empty
                    for folder in Path(name).parents[:-1]:
                        (self.root / folder).rmdir()
        record.hashes = {name: record.hashes[name] for name in earlier if (self.root / name).exists()}
        record.run = self._run
        record.save()
        return aside

    def _folder_for(self, earlier: dict[str, str]) -> Path:
        """A new folder, or one that has this very run: from a move that was cut short, or from a repeat."""
        root, record = self.root.resolve(), self._record.path
        # Beside the working folder nobody looks, and beside a mounted volume files may not last.
        inside = (
            Path.cwd().is_relative_to(root) or os.path.ismount(root) or not os.access(root.parent, os.W_OK)
        )
        shown = self.root if self.root.absolute() == root else root
        start = shown / "earlier" if inside else f"{shown}-earlier"

        def fits(folder: Path) -> bool:
            there = [name for name in earlier if os.path.lexists(folder / name)]
            same_run = file_hash(folder / record.name) == file_hash(record)
            return same_run and all(file_hash(folder / name) == earlier[name] for name in there)

        folders = (Path(f"{start}-{number}") for number in count(1))
        return next(folder for folder in folders if not os.path.lexists(folder) or fits(folder))

    def _is_own(self, name: str) -> bool:
        """Whether the file is as the command wrote it."""
        known = self._record.hashes.get(name)
        if known and GROWING in known:
            return (self.root / name).is_file() and not (self.root / name).is_symlink()
        return known is not None and self._hash_on_disk(name) in known

    def _holds(self, folder: Path) -> bool:
        return Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(self.root))

    def _hash_on_disk(self, name: str) -> str | None:
        return file_hash(self.root / name) if self._holds((self.root / name).parent) else None
