"""A folder of photos, and the folder with what was said about them."""

import copy
import os
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from vocal.support.errors import VocalError
from vocal.support.files import stamp_of
from vocal.support.outputs import OutputFolder
from vocal.teach.answers import Answers
from vocal.teach.journal import Journal
from vocal.teach.photo_set import PhotoSet
from vocal.teach.records import Change

if TYPE_CHECKING:
    from vocal.teach.fit import Fit

BANK_FILE, START_FILE = "bank.pt", "start.pt"
DatasetForm = Literal["coco", "yolo", "roboflow", "label-studio", "cvat"]  # each goes to a folder of its name


@dataclass(frozen=True)
class Networks:
    """As `Detector` takes them."""

    checkpoint: Path | None = None
    model: str | None = None
    device: str | None = None


class Project:
    def __init__(self, photos: Path, folder: Path | None) -> None:
        self.photo_set = PhotoSet(photos)
        root = self.photo_set.root
        self.folder = (
            Path(os.path.normpath(folder.absolute())) if folder else root.parent / f"{root.name}-taught"
        )
        if any(
            root.resolve().is_relative_to((self.folder / form).resolve()) for form in get_args(DatasetForm)
        ):
            raise VocalError(f"{root} is among the exports of {self.folder}; give another --project")
        if self.folder.resolve().is_relative_to(root.resolve()):
            raise VocalError(
                f"{self.folder} is in the photos' folder, which is never changed; give another --project"
            )
        self._journal, self._saving = Journal(self.folder), threading.Lock()
        try:
            self.answers = Answers(self._journal)
            self._out = OutputFolder(self.folder, "teach")
            self._out.claim([BANK_FILE])
        except VocalError:
            self.close()
            raise
        sizes = {name: self.photo_set.stated_size(name) for name in self.answers.said.by_photo}
        self.answers.note_sizes({name: size for name, size in sizes.items() if size})
        self.photo_set.on_opened = lambda name, size: self.answers.note_sizes({name: size})

    def edit(self, edit: Callable[..., Change], *arguments: Any, **values: Any) -> Change:
        """Carry out one of `edits`."""
        with self.answers.lock:
            self.answers.commit(change := edit(self.answers, *arguments, **values))
        return change

    def problems(self) -> dict[str, str]:
        """By photo. The answers about these are kept, but teach nothing."""
        said, photo_set = self.answers.said, self.photo_set
        for name in said.by_photo.keys() - photo_set.index_of.keys():
            photo_set.size(name)
        resized = "has another size than when it was answered ({} x {}), so those answers are set aside"
        return {name: resized.format(*size) for name, size in said.former_sizes.items()} | photo_set.faults

    @property
    def bank_is_behind(self) -> bool:
        """Whether something was said after the bank was last saved, by this server or an earlier one."""
        said, saved = stamp_of(self._journal.path), stamp_of(self.folder / BANK_FILE)
        return bool(self.answers.said.classes and said and (not saved or saved[2] < said[2]))

    def save_bank(self, fit: "Fit") -> Path:
        detector = copy.copy(fit.detector)  # an undo must find the default threshold again
        if (threshold := self.answers.threshold) is not None:
            detector.threshold = threshold
        own = self.answers.thresholds
        detector.thresholds = {name: own[i] for name, i in fit.id_of.items() if i in own}
        with tempfile.TemporaryDirectory() as scratch:
            detector.save(path := Path(scratch, BANK_FILE))
            content = path.read_bytes()
        with self._saving:
            self._out.write(BANK_FILE, content)
            self._out.finish()
        return self.folder / BANK_FILE

    def close(self) -> None:
        self._journal.close()
