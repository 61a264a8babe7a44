"""A project with its threads. The networks load behind the page, which is usable at once."""

import threading
import time
from typing import TYPE_CHECKING

from vocal.support.errors import VocalError
from vocal.teach.project import Networks, Project

if TYPE_CHECKING:
    from vocal.teach.fit import Fit
    from vocal.teach.pupil import Pupil
    from vocal.teach.sweep import Sweep

_LONGEST_WAIT = 120.0


class Teacher:
    def __init__(self, project: Project, networks: Networks) -> None:
        self.project, self.networks, self._stopping = project, networks, False
        self.pupil: Pupil | None = None
        self.sweep: Sweep | None = None
        self.failure: str | None = None  # of loading
        self._threads = [threading.Thread(target=self._run, daemon=True)]
        self._threads[0].start()

    def current(self) -> tuple["Pupil", "Fit"]:
        """Waits for the fit that knows the latest answer."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while not self.failure and (not self.pupil or self.pupil.behind) and time.monotonic() < deadline:
            time.sleep(0.02)
        if not self.project.answers.said.classes:
            raise VocalError("name a class first")
        pupil = self.pupil
        if not pupil or not (fit := pupil.fit) or fit.said is not self.project.answers.said:
            raise VocalError(
                self.failure or (pupil and pupil.error) or "the detector is still learning; try again"
            )
        return pupil, fit

    def stop(self, patience: float = 30.0) -> bool:
        """Whether the threads have ended."""
        self._stopping, deadline = True, time.monotonic() + patience
        if self.pupil:
            self.pupil.priority.stopping = True
            self.pupil.wake()
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def _run(self) -> None:
        try:
            from vocal.teach.pupil import Pupil
            from vocal.teach.sweep import Sweep

            pupil = Pupil(self.project, self.networks)
        except Exception as error:
            self.failure = str(error) or type(error).__name__
            return
        self.sweep, self.pupil = Sweep(pupil), pupil
        if not self._stopping:
            self._threads.append(background := threading.Thread(target=self.sweep.keep_up, daemon=True))
            background.start()
            pupil.keep_up()
