"""The detector behind the page. One thread fits it after each answer, and looks at the open photo."""

import random
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from vocal.bank.bank import Bank
from vocal.detectors.checkpoints import default_engine, load_engine
from vocal.detectors.finder import Finder
from vocal.detectors.plain import PlainEngine
from vocal.detectors.protocol import Hints
from vocal.detectors.questions import FLOOR, best_questions
from vocal.formats.detections import Detection
from vocal.support.errors import VocalError
from vocal.support.memo import Memo
from vocal.support.progress import quiet
from vocal.support.runtime import device_named, on_device
from vocal.teach.answers import Said
from vocal.teach.fit import Fit
from vocal.teach.lesson import lesson_of, photos_to_learn, without_negatives
from vocal.teach.priority import Priority
from vocal.teach.project import START_FILE, Networks, Project
from vocal.teach.sights import Sights
from vocal.teach.tally import Tally

_MEMO_BYTES = 900 * 10**6
_BATCH_SECONDS, _REVIEW_SECONDS = 4.0, 1.0
_FEWEST_REVIEWED, _MOST_REVIEWED = 12, 200  # photos


class HeadTrainer:
    """Call `step` until it returns False, or have a thread `keep_up`."""

    def __init__(self, project: Project, networks: Networks) -> None:
        self.project, self._device = project, device_named(networks.device)
        stored = any(entry.from_bank is not None for entry in project.answers.ever_defined)
        self._start = Bank.load(project.folder / START_FILE) if stored else None
        with on_device(self._device):
            checkpoint = networks.checkpoint
            self.engine = (
                load_engine(checkpoint) if checkpoint else default_engine(networks.model, self._start)
            )
            if self._start:
                self.engine.require(self._start)
        self.sights, self.tally, self.priority = Sights(self.engine, project.photo_set), Tally(), Priority()
        self.fit: Fit | None = None
        self.error: str | None = None
        self.turn = 0  # grows whenever the open photo's suggestions may have changed
        self.open_photo = project.photo_set.names[0]
        self._memo, self._wake = Memo(_MEMO_BYTES), threading.Event()
        self._wanted: deque[str] = deque(maxlen=2)  # photos that a tab waits for
        self._tried: Said | None = None
        self._backlog, self._batch = photos_to_learn(project.answers.said), 2

    @property
    def hints(self) -> Hints:
        return fit.finder.hints if (fit := self.fit) else Hints()

    @property
    def behind(self) -> bool:
        return self._tried is not self.project.answers.said

    @property
    def backlog(self) -> int:
        """Photos that were answered before this start, and are not learned from yet."""
        return len(self._backlog)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        with on_device(self._device), self._memo.in_use(), quiet():
            yield

    def wake(self) -> None:
        self._wake.set()

    def suggestions(self, photo: str) -> list[tuple[int, Detection]] | None:
        """With their class ids. None until the photo has been looked at, which is then the next thing."""
        self.open_photo, fit = photo, self.fit
        with self.priority.urgent(), self.at_work():
            if not (sight := self.sights.at_hand(photo, fit.finder.hints if fit else Hints())):
                if photo not in self._wanted:
                    self._wanted.append(photo)
                self.wake()
                return None
            found = fit.undecided(photo, sight, self.project.answers.said) if fit else []
        return [(fit.id_of[one.name], one) for one in found] if fit else []

    def found_in(self, photo: str, fit: Fit, threshold: float) -> list[Detection]:
        """The undecided boxes, if the photo has been analysed."""
        if photo in self.sights.looked_at(fit.finder.hints):
            with self.at_work(), suppress(VocalError):
                return fit.undecided(photo, self.sights.get(photo, fit.finder.hints), fit.said, threshold)
        return []

    def questions(self, count: int) -> list[tuple[str, int, Detection]]:
        """As `Detector.questions`, from as many of the analysed photos as a second allows."""
        if not (fit := self.fit):
            return []
        said, deadline = self.project.answers.said, time.monotonic() + _REVIEW_SECONDS
        photos = [name for name in self.tally.sample(random.Random(self.turn)) if not said.is_complete(name)]

        def candidates() -> Iterator[tuple[str, list[Detection]]]:
            done = 0
            for name in photos:
                if done >= _MOST_REVIEWED or (done >= _FEWEST_REVIEWED and time.monotonic() > deadline):
                    return
                if name in self.sights.looked_at(fit.finder.hints):
                    with suppress(VocalError):  # the photo set has noted it
                        yield (
                            name,
                            fit.undecided(name, self.sights.get(name, fit.finder.hints), said, FLOOR, True),
                        )
                        done += 1

        with self.priority.urgent(), self.at_work():
            best = best_questions(candidates(), fit.lesson.given, count, fit.finder.hints.templates)
        return [(name, fit.id_of[one.name], one) for name, one in best]

    def keep_up(self) -> None:
        while not self.priority.stopping:
            self._wake.clear()
            if not self.step():
                self._wake.wait(1)

    def step(self) -> bool:
        """Do the most urgent thing. False if there is none."""
        job: Callable[[], None] | None = None
        if self.behind:
            job = self._refit
        elif self._wanted:
            job = self._look_at_wanted
        elif self._backlog:
            job = self._learn_more
        if job:
            with self.priority.urgent(), self.at_work(), self.reporting():
                job()
            self.turn += 1
        return bool(job)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """The page shows the failure, and goes on with the last good fit."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, VocalError):
                traceback.print_exc()
            self.error = str(error) or type(error).__name__

    def _refit(self) -> None:
        said, before = self.project.answers.said, self._tried
        if before:  # a photo that gets a new answer waits no longer
            self._backlog = [
                name for name in self._backlog if said.by_photo.get(name) == before.by_photo.get(name)
            ]
        try:
            photos = set(photos_to_learn(said)).difference(self._backlog)
            lesson = lesson_of(said, self.project.photo_set, photos, self._start)
            if isinstance(self.engine, PlainEngine):
                lesson = without_negatives(lesson)
            finder = Finder.fitted(self.engine, lesson.base, lesson.given) if said.classes else None
            self.fit, self.error = Fit(said, lesson, finder) if finder else None, None
        finally:
            self._tried = said

    def _look_at_wanted(self) -> None:
        photo = self._wanted[-1]
        try:
            self.sights.get(photo, self.hints)
        except VocalError:
            if photo not in self.project.photo_set.faults:
                raise
        finally:
            with suppress(ValueError):
                self._wanted.remove(photo)

    def _learn_more(self) -> None:
        """A few at a time, so that a new answer never waits for all of an old project's photos."""
        self._backlog, start = self._backlog[self._batch :], time.monotonic()
        self._refit()
        self._batch = max(
            2, min(4 * self._batch, int(self._batch * _BATCH_SECONDS / (time.monotonic() - start)))
        )
