"""All that the user has said, with undo and redo."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import replace

from vocal.support.errors import VocalError
from vocal.teach.journal import Journal
from vocal.teach.records import Box, Change, Class, Complete, Imported, Size

_TABLES = ("classes", "boxes", "complete", "imported", "settings", "thresholds", "dismissed")
Step = Literal["undo", "redo"]


@dataclass(frozen=True)
class Said:
    """The answers at one moment. It never changes, so threads may share it."""

    classes: dict[int, Class] = field(default_factory=dict)
    boxes: dict[int, Box] = field(default_factory=dict)
    complete: dict[str, Complete] = field(default_factory=dict)
    # Given when the photo had another size. They are in neither table above, and so count nowhere.
    boxes_aside: dict[int, Box] = field(default_factory=dict)
    complete_aside: dict[str, Complete] = field(default_factory=dict)
    imported: dict[str, Imported] = field(default_factory=dict)

    @cached_property
    def offered(self) -> dict[str, Complete]:
        """The marks that a dataset's photos get once the user says that it leaves no object out."""
        marked = self.complete.keys() | self.former_sizes.keys()
        return {
            name: one.offered for name, one in self.imported.items() if one.offered and name not in marked
        }

    @cached_property
    def outdated(self) -> dict[str, Complete]:
        """The marks that were given before one of the classes was added."""
        return {name: mark for name, mark in self.complete.items() if not self.is_complete(name)}

    @property
    def bank_names(self) -> dict[int, str]:
        """The present names of the starting bank's classes, by their places in it."""
        return {one.from_bank: one.name for one in self.classes.values() if one.from_bank is not None}

    def not_covered_by(self, marks: Iterable[Complete]) -> list[int]:
        """The classes that some of these marks say nothing about."""
        covers = {mark.classes for mark in marks}
        return [class_id for class_id in self.classes if any(class_id not in one for one in covers)]

    @cached_property
    def by_photo(self) -> dict[str, dict[int, Box]]:
        """Every photo with an answer, the one with the latest box last."""
        photos: defaultdict[str, dict[int, Box]] = defaultdict(dict, {name: {} for name in self.complete})
        for box_id, box in self.boxes.items():
            photos[box.photo] = photos.pop(box.photo, {})
            photos[box.photo][box_id] = box
        return dict(photos)

    @cached_property
    def former_sizes(self) -> dict[str, Size]:
        """Of the photos with answers that are set aside."""
        marked = {name: mark.size for name, mark in self.complete_aside.items()}
        return marked | {box.photo: box.size for box in self.boxes_aside.values()}

    def aside_in(self, photo: str) -> dict[int, Box]:
        return {box_id: box for box_id, box in self.boxes_aside.items() if box.photo == photo}

    def sizes_answered(self, photo: str) -> set[Size]:
        sizes = {box.size for box in self.by_photo.get(photo, {}).values()}
        return sizes | {self.complete[photo].size} if photo in self.complete else sizes

    def closed(self, photo: str) -> set[int]:
        """The classes of which the photo holds no more objects."""
        return self.classes.keys() & set(self.complete[photo].classes if photo in self.complete else ())

    def is_complete(self, photo: str) -> bool:
        return photo in self.complete and len(self.closed(photo)) == len(self.classes)


class Answers:
    """Hold `lock` from reading `said` until the `commit` that depends on it."""

    def __init__(self, journal: Journal) -> None:
        self.lock, self._journal = threading.RLock(), journal
        self.changes = 0
        self._tables: dict[str, dict[Any, Any]] = {name: {} for name in _TABLES}
        self._stacks: dict[str, list[Change]] = {"undo": [], "redo": []}
        self._last_ids = {"classes": 0, "boxes": 0}
        self._sizes: dict[str, Size] = {}  # of the photos, as last seen
        self._answered: set[str] | None = None
        self.ever_defined: set[Class] = set()  # also by a change that was undone, and may be redone
        for change in journal.read():
            self._apply(change)
        self._publish()
        if lost := {box.class_id for box in self.said.boxes.values()} - self.said.classes.keys():
            raise VocalError(f"{journal.path}: boxes refer to the class {min(lost)}, which no line defines")

    @property
    def threshold(self) -> float | None:
        with self.lock:
            return self._tables["settings"].get("threshold")

    @property
    def thresholds(self) -> dict[int, float]:
        """Of the classes that have their own."""
        with self.lock:
            return {i: one for i, one in self._tables["thresholds"].items() if i in self.said.classes}

    @property
    def dismissed(self) -> Collection[str]:
        return self._tables["dismissed"].keys()

    @property
    def definitions(self) -> set[Class]:
        """Each class as it is or once was, but for what was undone."""
        return {entry for _, entry in self._history("classes")}

    @property
    def ever_answered(self) -> set[str]:
        """The photos that have or once had an answer, but for what was undone."""
        if self._answered is None:
            marked = {name for table in ("complete", "imported") for name, _ in self._history(table)}
            self._answered = marked | {box.photo for _, box in self._history("boxes")}
        return self._answered

    def note_sizes(self, sizes: dict[str, Size]) -> None:
        """Set aside the answers that were given at other sizes, and bring back those that fit again."""
        with self.lock:
            news = {name: size for name, size in sizes.items() if self._sizes.get(name) != size}
            self._sizes |= news
            said = self.said
            if any(name in said.former_sizes or said.sizes_answered(name) - {news[name]} for name in news):
                self._publish()
                self.changes += 1

    def new_id(self, table: str) -> int:
        """Never one that an undo could bring back."""
        self._last_ids[table] += 1
        return self._last_ids[table]

    def commit(self, change: Change) -> None:
        with self.lock:
            if change.is_step:
                self._journal.append(change)
                self._apply(change)
            if change.teaches:
                self._publish()
            self.changes += 1

    def next_to(self, step: str) -> str | None:
        """What an "undo" or a "redo" would concern."""
        return next((change.what for change in self._stacks[step][-1:]), None)

    def take(self, step: Step) -> tuple[Change, Change]:
        """The change that it makes, and the values that this replaces."""
        with self.lock:
            if not self._stacks[step]:
                raise VocalError(f"there is nothing to {step}")
            self.commit(change := replace(self._stacks[step][-1], step=step))
            return change, self._stacks["redo" if step == "undo" else "undo"][-1]

    def _history(self, table: str) -> Iterator[tuple[Any, Any]]:
        """The present items, and those that undoing everything would bring back on the way."""
        for items in [self._tables[table], *(getattr(change, table) for change in self._stacks["undo"])]:
            yield from ((key, value) for key, value in items.items() if value)

    def _apply(self, change: Change) -> None:
        if change.threshold is not None:
            self._tables["settings"]["threshold"] = change.threshold
        if not change.is_step:
            return
        self.ever_defined |= set(filter(None, change.classes.values()))
        self._answered = None
        before: dict[str, Any] = {name: {} for name in _TABLES}
        for name, table in self._tables.items():
            for key, value in getattr(change, name).items():
                before[name][key] = table.pop(key, None)
                if value is not None:
                    table[key] = value
        for name, last in self._last_ids.items():
            self._last_ids[name] = max([last, *before[name]])
        if change.step == "do":
            self._stacks["redo"].clear()
        else:
            del self._stacks[change.step][-1:]
        self._stacks["redo" if change.step == "undo" else "undo"].append(Change(change.what, **before))

    def _publish(self) -> None:
        said = Said(dict(sorted(self._tables["classes"].items())), imported=dict(self._tables["imported"]))
        for box_id, box in sorted(self._tables["boxes"].items()):
            fits = self._sizes.get(box.photo, box.size) == box.size
            (said.boxes if fits else said.boxes_aside)[box_id] = box
        for name, mark in self._tables["complete"].items():
            fits = self._sizes.get(name, mark.size) == mark.size
            (said.complete if fits else said.complete_aside)[name] = mark
        self.said = said
