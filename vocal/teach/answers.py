"""All that the user has said, with undo and redo."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from vocal.support.errors import VocalError
from vocal.teach.journal import Journal
from vocal.teach.records import Box, Change, Class, Complete

_TABLES = ("classes", "boxes", "complete")


@dataclass(frozen=True)
class Said:
    """The answers at one moment. It never changes, so threads may share it."""

    classes: dict[int, Class] = field(default_factory=dict)
    boxes: dict[int, Box] = field(default_factory=dict)
    complete: dict[str, Complete] = field(default_factory=dict)

    @cached_property
    def by_photo(self) -> dict[str, dict[int, Box]]:
        """Every photo with an answer, the one with the latest box last."""
        photos: defaultdict[str, dict[int, Box]] = defaultdict(dict, {name: {} for name in self.complete})
        for box_id, box in self.boxes.items():
            photos[box.photo] = photos.pop(box.photo, {})
            photos[box.photo][box_id] = box
        return dict(photos)

    def closed(self, photo: str) -> set[int]:
        """The classes of which the photo holds no more objects."""
        return self.classes.keys() & set(self.complete[photo].classes if photo in self.complete else ())

    def is_complete(self, photo: str) -> bool:
        return photo in self.complete and len(self.closed(photo)) == len(self.classes)


class Answers:
    """Hold `lock` from reading `said` until the `commit` that depends on it."""

    def __init__(self, journal: Journal) -> None:
        self.lock, self._journal = threading.RLock(), journal
        self.threshold: float | None = None
        self.changes = 0
        self._tables: dict[str, dict[Any, Any]] = {name: {} for name in _TABLES}
        self._stacks: dict[str, list[Change]] = {"undo": [], "redo": []}
        self._last_ids = {"classes": 0, "boxes": 0}
        self.ever_defined: set[Class] = set()
        self.ever_answered: set[str] = set()  # photos
        for change in journal.read():
            self._apply(change)
        self._publish()
        if lost := {box.class_id for box in self.said.boxes.values()} - self.said.classes.keys():
            raise VocalError(f"{journal.path}: boxes refer to the class {min(lost)}, which no line defines")

    def new_id(self, table: str) -> int:
        """Never one that an undo could bring back."""
        self._last_ids[table] += 1
        return self._last_ids[table]

    def commit(self, change: Change) -> None:
        with self.lock:
            if change.teaches or change.threshold is not None:
                self._journal.append(change)
                self._apply(change)
            if change.teaches:
                self._publish()
            self.changes += 1

    def next_to(self, step: str) -> str | None:
        """What an "undo" or a "redo" would concern."""
        return next((change.what for change in self._stacks[step][-1:]), None)

    def take(self, step: Any) -> Change:
        with self.lock:
            if not self._stacks[step]:
                raise VocalError(f"there is nothing to {step}")
            self.commit(change := replace(self._stacks[step][-1], step=step))
            return change

    def _apply(self, change: Change) -> None:
        if change.threshold is not None:
            self.threshold = change.threshold
        if not change.teaches:
            return
        self.ever_defined |= set(filter(None, change.classes.values()))
        self.ever_answered |= {box.photo for box in change.boxes.values() if box} | change.complete.keys()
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
        classes, boxes, complete = self._tables.values()
        self.said = Said(dict(sorted(classes.items())), dict(sorted(boxes.items())), dict(complete))
