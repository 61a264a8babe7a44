"""A project with its threads. The networks load behind the page, which is usable at once."""

import threading
import time
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from vocal.support.errors import VocalError
from vocal.teach.project import Networks, Project
from vocal.teach.training import ModelTrainer, Training

if TYPE_CHECKING:
    from vocal.teach.background import BackgroundPredictor
    from vocal.teach.fit import Fit
    from vocal.teach.head_trainer import HeadTrainer

Ready = tuple["HeadTrainer", "Fit"]
_LONGEST_WAIT, _FIT_PATIENCE = 120.0, 10.0


class Session:
    def __init__(self, project: Project, networks: Networks, models: ModelTrainer) -> None:
        self.project, self.networks, self._stopping = project, networks, False
        self.training = Training(project, networks, models)
        self.trainer: HeadTrainer | None = None
        self.background: BackgroundPredictor | None = None
        self.failure: str | None = None  # of loading
        self._threads = [threading.Thread(target=self._run, daemon=True)]
        self._threads[0].start()

    def ready(self, patience: float) -> Ready | None:
        """The fit that knows the latest answer, if it comes within so many seconds."""
        deadline = time.monotonic() + patience
        while not self.failure and (not self.trainer or self.trainer.behind) and time.monotonic() < deadline:
            time.sleep(0.02)
        trainer = self.trainer
        fit = trainer.fit if trainer else None
        return (trainer, fit) if trainer and fit and fit.said is self.project.answers.said else None

    def current(self) -> Ready:
        """The same, or else a `VocalError` with the cause."""
        ready = self.ready(_LONGEST_WAIT)
        if not self.project.answers.said.classes:
            raise VocalError("name a class first")
        if not ready:
            error = self.trainer and self.trainer.error
            raise VocalError(self.failure or error or "the detector is still learning; try again")
        return ready

    def undisturbed(self) -> AbstractContextManager[None]:
        """For timing the machine: after the present fit, and with the background standing still."""
        if not self.trainer:
            raise VocalError(self.failure or "the networks are still loading; try again")
        self.ready(_FIT_PATIENCE)
        return self.trainer.priority.urgent()

    def stop(self, patience: float = 30.0) -> bool:
        """Whether the threads have ended."""
        self.training.cancel()
        self._stopping, deadline = True, time.monotonic() + patience
        if self.trainer:
            self.trainer.priority.stopping = True
            self.trainer.wake()
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def _run(self) -> None:
        try:
            from vocal.teach.background import BackgroundPredictor
            from vocal.teach.head_trainer import HeadTrainer

            trainer = HeadTrainer(self.project, self.networks)
        except Exception as error:
            self.failure = str(error) or type(error).__name__
            return
        self.background, self.trainer = BackgroundPredictor(trainer, lambda: self.training.running), trainer
        if not self._stopping:
            self._threads.append(thread := threading.Thread(target=self.background.keep_up, daemon=True))
            thread.start()
            trainer.keep_up()
