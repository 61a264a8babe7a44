"""The background thread: it analyses every photo, counts, estimates accuracy and saves the bank."""

import random
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress

from vocal.support.errors import VocalError
from vocal.teach.fit import Fit
from vocal.teach.head_trainer import HeadTrainer
from vocal.teach.priority import Stopped
from vocal.teach.rating import Rating
from vocal.teach.tally import STEPS

_AHEAD = 3  # photos after the open one, which the user may turn to next
_WHILE_TRAINING = 50  # photos, enough for Review; more would take the processor from the training
_CALM_SECONDS = 1.5  # without an answer, before the three more fits of an estimate


class BackgroundPredictor:
    def __init__(self, trainer: HeadTrainer, training: Callable[[], bool]) -> None:
        self._training = training
        self._trainer, self._photo_set = trainer, trainer.project.photo_set
        self.ratings: dict[int, Rating] = {}  # by class id
        self.judged: Fit | None = None
        self.steps = 0
        self._saved_at: int | None = None  # so many changes
        self._fit: Fit | None = None
        self._tallied: Fit | None = None  # the last one that has counted every photo
        self._since, self._tiles = time.monotonic(), 0
        self._waiting: deque[str] = deque()
        self._predicted: deque[str] = deque()  # the one that was counted longest ago first
        self._counted: set[str] = set()
        self._stale = 0  # so many of those were counted by an earlier fit
        self._lead = 0.0  # seconds by which counting again has had more time than new photos

    @property
    def counting(self) -> bool:
        """Whether the tally still lacks a photo, or has one from an earlier fit."""
        return self._tallied is not self._trainer.fit or len(self._counted) < len(self._photo_set.names)

    @property
    def outdated(self) -> int:
        """Photos whose suggestions are from an earlier fit."""
        return self._stale

    def keep_up(self) -> None:
        with suppress(Stopped):
            while not self._trainer.priority.stopping:
                if not self.step():
                    time.sleep(0.1)

    def step(self) -> bool:
        """Do one thing. False if there is none for now."""
        trainer = self._trainer
        if trainer.behind or trainer.backlog:  # the tiles are not settled yet
            return False
        fit, tiles, start = trainer.fit, trainer.detector.tiles, time.monotonic()
        if fit is not self._fit:
            self._fit, self._since, self._stale = fit, start, len(self._predicted) if fit else 0
        if tiles != self._tiles:  # in a random order, so that the review soon draws on all the folder
            self._waiting = deque(random.Random(0).sample(self._photo_set.names, len(self._photo_set.names)))
            self._tiles, self._predicted, self._counted, self._stale = tiles, deque(), set(), 0
        with trainer.priority.giving_way(), trainer.reporting():
            if fit and fit is not self.judged and start > self._since + _CALM_SECONDS:
                self._judge(fit)
            elif fit and fit is self.judged and self._saved_at != trainer.project.answers.changes:
                self._save(fit)  # a threshold needs no new fit
            elif len(self._counted) > _WHILE_TRAINING and self._training():
                return False
            elif self._stale and (self._lead <= 0 or not self._waiting):
                self._stale -= 1
                self._count(self._predicted.popleft(), fit)
                self._lead = min(1.0, self._lead + time.monotonic() - start)
            elif self._waiting:
                self._count(self._next_unseen(), fit)
                self._lead = max(-1.0, self._lead - (time.monotonic() - start))
            elif self._tallied is fit:
                return False
        if not self._stale and not self._waiting:
            self._tallied = fit
        self.steps += 1
        return True

    def _next_unseen(self) -> str:
        first = self._photo_set.index_of[self._trainer.open_photo]
        for name in self._photo_set.names[first : first + 1 + _AHEAD]:
            if name not in self._counted:
                self._waiting.remove(name)
                return name
        return self._waiting.popleft()

    def _count(self, photo: str, fit: Fit | None) -> None:
        trainer = self._trainer
        self._predicted.append(photo)
        self._counted.add(photo)
        try:
            trainer.analyse(photo)
        except VocalError:
            trainer.tally.put(photo, [])
            if photo not in self._photo_set.faults:
                raise
        else:
            scores = []
            if fit:
                trainer.kept.put(photo, fit, found := trainer.found_in(photo, fit))
                scores = [(fit.id_of[one.name], one.score) for one in found]
            trainer.tally.put(photo, scores)

    def _judge(self, fit: Fit) -> None:
        try:
            steps = fit.detector.estimates(step / STEPS for step in range(STEPS))
            shown = {(box.class_id, box.photo) for box in fit.said.boxes.values() if box.yes}
            photos = Counter(class_id for class_id, _ in shown)
            self.ratings = {
                i: Rating([one[name] for one in steps], photos[i]) for name, i in fit.id_of.items()
            }
            self._save(fit)
        finally:
            self.judged = fit

    def _save(self, fit: Fit) -> None:
        project = self._trainer.project
        self._saved_at = project.answers.changes
        if fit.said is project.answers.said:  # an older fit would pass for being up to date
            project.save_bank(fit)
