"""The detector behind the page. One thread fits it after each answer, and analyses the open photo."""

import random
import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from vocal.detector import Detector
from vocal.formats.detections import Detection
from vocal.support.errors import VocalError
from vocal.teach.answers import Said
from vocal.teach.examples import examples_of, photos_to_learn, without_negatives
from vocal.teach.fit import Fit
from vocal.teach.kept import KeptSuggestions
from vocal.teach.priority import Priority
from vocal.teach.project import START_FILE, Networks, Project
from vocal.teach.tally import Tally

_BATCH_GROWTH, _REVIEW_SECONDS = 4, 1.0
_FEWEST_REVIEWED, _MOST_REVIEWED = 12, 200  # photos
_FEWEST_UNLABELLED, _UNLABELLED = 8, 24


@dataclass
class Progress:
    """Of one fit, whose time goes to the photos that it has not seen in so many tiles."""

    start: float = field(default_factory=time.monotonic)
    photo: int = 0  # the one that it is at, from 1
    photos: int = 0
    tiles: int = 1

    @property
    def seconds(self) -> int:
        return int(time.monotonic() - self.start)


class _Interrupted(BaseException):
    """It ends a fit of earlier answers between two photos, past any `except Exception`."""

    def __init__(self, done: set[object]) -> None:
        self.done = done


class HeadTrainer:
    """Call `step` until it returns False, or have a thread `keep_up`."""

    def __init__(self, project: Project, networks: Networks) -> None:
        self.project, self.tally, self.priority = project, Tally(), Priority()
        self.kept = KeptSuggestions(project.photo_set)
        if any(entry.from_bank is not None for entry in project.answers.ever_defined):
            self._start = Detector(bank=project.folder / START_FILE, **vars(networks))
        else:  # any class serves to analyse photos before the user has named one
            self._start = Detector("object", **vars(networks))
        self._analysed: defaultdict[int, set[str]] = defaultdict(set)  # by the number of tiles
        self._learned: defaultdict[int, set[object]] = defaultdict(set)  # paths, likewise
        self.fit: Fit | None = None
        self.progress: Progress | None = None
        self.error: str | None = None
        self.turn = 0  # grows whenever the open photo's suggestions may have changed
        self.open_photo = project.photo_set.names[0]
        self._wake = threading.Event()
        self._wanted: deque[str] = deque(maxlen=2)  # photos that a tab waits for
        self._tried: Said | None = None
        self._backlog, self._batch = photos_to_learn(project.answers.said), 2
        self._unlabelled: dict[int, list[str]] = {}  # by the number of tiles
        self._in_hand: list[str] = []  # photos that have left the backlog, for the fit that is under way

    @property
    def detector(self) -> Detector:
        return fit.detector if (fit := self.fit) else self._start

    @property
    def analysed(self) -> set[str]:
        """The photos whose features are cached, so that searching them is quick."""
        return self._analysed[self.detector.tiles]

    @property
    def behind(self) -> bool:
        return self._tried is not self.project.answers.said or self._has_new_unlabelled()

    @property
    def backlog(self) -> int:
        """Photos that were answered before this start, and are not learned from yet."""
        in_hand, done = len(self._in_hand), progress.photo if (progress := self.progress) else 0
        return len(self._backlog) + (in_hand and max(1, in_hand - done))

    def wake(self) -> None:
        self._wake.set()

    def analyse(self, photo: str) -> None:
        """Raises `VocalError` if it cannot be read, which the photo set then notes."""
        detector, photo_set = self.detector, self.project.photo_set
        if photo not in self._analysed[detector.tiles]:
            try:
                detector.prefetch(photo_set.source(photo))
            except VocalError:
                photo_set.open(photo)
                raise
            self._analysed[detector.tiles].add(photo)

    def suggestions(self, photo: str) -> list[tuple[int, Detection]] | None:
        """With their class ids. None until the photo has been analysed, which is then the next thing."""
        self.open_photo, fit = photo, self.fit
        if photo not in self.analysed:
            if photo not in self._wanted:
                self._wanted.append(photo)
            self.wake()
            return None
        with self.priority.urgent():
            return [(fit.id_of[one.name], one) for one in self.found_in(photo, fit)] if fit else []

    def found_in(self, photo: str, fit: Fit) -> list[Detection]:
        """The undecided boxes, if the photo has been analysed and is still there."""
        if photo in self._analysed[fit.detector.tiles]:
            with suppress(VocalError):
                path = self.project.photo_set.source(photo)
                return fit.undecided(photo, path, self.project.answers.said)
        return []

    def questions(self, count: int) -> list[tuple[str, int, Detection]]:
        """As `Detector.questions`, from as many of the analysed photos as a second allows."""
        if not (fit := self.fit):
            return []
        photo_set, deadline = self.project.photo_set, time.monotonic() + _REVIEW_SECONDS
        names: dict[Path, str] = {}
        # The detector would ask again about answers that it has not learned.
        unlearned = fit.said.by_photo.keys() - set(photos_to_learn(fit.said)).difference(
            self._backlog, self._in_hand
        )

        def candidates() -> Iterator[Path]:
            for name in self.tally.sample(random.Random(self.turn)):
                if len(names) >= (_FEWEST_REVIEWED if time.monotonic() > deadline else _MOST_REVIEWED):
                    return
                is_open = name not in unlearned and not fit.said.is_complete(name)
                if is_open and name in self.analysed and photo_set.size(name):
                    names[source := photo_set.source(name)] = name
                    yield source

        with self.priority.urgent():
            best = fit.detector.questions(candidates(), count)
        # A detector that refuses negatives does not know them.
        left_open = [
            (names[p], one) for p, one in best if fit.answered(names[p], fit.said).worth_asking([one])
        ]
        return [(name, fit.id_of[one.name], one) for name, one in left_open]

    def keep_up(self) -> None:
        while not self.priority.stopping:
            self._wake.clear()
            if not self.step():
                self._wake.wait(1)

    def step(self) -> bool:
        """Do the most urgent thing. False if there is none."""
        job: Callable[[], None] | None = None
        if self._has_new_unlabelled():
            job = self._choose_unlabelled
        elif self.behind:
            job = self._refit
        elif self._wanted:
            job = self._analyse_wanted
        elif self._backlog:
            job = self._learn_more
        if job:
            with self.priority.urgent(), self.reporting():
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
            examples = examples_of(said, self.project.photo_set, photos)
            if not self._start.learns_from_negatives:
                examples = without_negatives(examples)
            given, kept = examples.given, {self._start.names[i]: name for i, name in examples.kept.items()}
            fit = None
            if said.classes:
                unlabelled = (
                    [] if all(entry.examples for entry in given.classes) else self._unlabelled_photos()
                )
                detector = self._start.refit(
                    given.classes, given.negatives, kept, self._counter(photos), unlabelled
                )
                fit = Fit(said, examples, detector, detector.unreadable_names)
            self.fit, self.error = fit, None
        finally:
            self._tried, self.progress = said, None

    def _unlabelled_photos(self) -> list[Path]:
        photo_set = self.project.photo_set
        names = list(filter(photo_set.size, self._unlabelled.get(self.detector.tiles, [])))
        return list(map(photo_set.source, names)) if len(names) >= _FEWEST_UNLABELLED else []

    def _has_new_unlabelled(self) -> bool:
        """Whether enough photos are analysed by now for the classes without examples to learn from."""
        fit, photo_set = self.fit, self.project.photo_set
        if not fit or not fit.detector.learns_from_negatives or fit.detector.tiles in self._unlabelled:
            return False
        enough = max(_FEWEST_UNLABELLED, min(_UNLABELLED, len(photo_set.names) - len(photo_set.faults)))
        return len(self.analysed) >= enough and fit.lacks_examples

    def _choose_unlabelled(self) -> None:
        tiles, self._tried = self.detector.tiles, None
        self._unlabelled[tiles] = sorted(self.analysed.copy())[:_UNLABELLED]
        try:
            self._refit()
        except VocalError:  # they are too alike
            self._unlabelled[tiles], self._tried = [], None

    def _counter(self, photos: set[str]) -> Callable[[object, int], None]:
        """Starts `progress`, which the result moves on."""
        self.progress = progress = Progress()
        source_of, said = self.project.photo_set.source, self.project.answers.said
        paths, can_wait, seen = set(map(source_of, photos)), set(map(source_of, self._in_hand)), set[object]()

        def count(source: object, tiles: int) -> None:
            is_wanted = self._wanted or self.project.answers.said is not said or self.priority.stopping
            if is_wanted and source in can_wait and source not in seen:
                raise _Interrupted(seen)
            if source in paths:
                seen.add(source)
                self._learned[tiles].add(source)
                progress.photos = len(seen | (paths - self._learned[tiles]))
                progress.photo, progress.tiles = len(seen), tiles

        return count

    def _analyse_wanted(self) -> None:
        photo = self._wanted[-1]
        try:
            self.analyse(photo)
        except VocalError:
            if photo not in self.project.photo_set.faults:
                raise
        finally:
            with suppress(ValueError):
                self._wanted.remove(photo)

    def _learn_more(self) -> None:
        """Ever more at a time, since a fit costs as much as many photos. The user's work interrupts it."""
        self._in_hand, self._backlog = self._backlog[: self._batch], self._backlog[self._batch :]
        try:
            self._refit()
            self._batch *= _BATCH_GROWTH
        except _Interrupted as stop:  # what it has worked out of the others stays in memory
            source = self.project.photo_set.source
            self._backlog[:0] = [name for name in self._in_hand if source(name) not in stop.done]
        finally:
            self._in_hand = []
