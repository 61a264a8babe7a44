"""Training from the page: one run or ONNX export at a time."""

import shlex
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from vocal.support.draws import evenly
from vocal.support.errors import VocalError
from vocal.teach.project import Networks, Project
from vocal.teach.runs import (
    MODEL_FILE,
    ONNX_FILE,
    RUN_FILES,
    Forecast,
    ModelSize,
    Record,
    StoredRun,
    new_run,
    runs_of,
)
from vocal.teach.worker import Worker

_MOST_UNLABELLED = 300  # more add little but time
_ENOUGH_PHOTOS, _ENOUGH_BOXES, _ENOUGH_OF_A_CLASS = 20, 100, 10  # for training to pay


@dataclass(frozen=True)
class ModelTrainer:
    """The functions of `vocal.training.page`, which lies above this package."""

    forecast: Callable[[Project, list[str], Networks], Forecast]
    train: Callable[[StoredRun, Path, Networks], None]


@dataclass(frozen=True)
class _Task:
    run: StoredRun
    is_export: bool
    worker: Worker


class Training:
    def __init__(self, project: Project, networks: Networks, trainer: ModelTrainer) -> None:
        self._project, self._networks, self._trainer = project, networks, trainer
        self._lock = threading.Lock()
        self._task: _Task | None = None

    @property
    def running(self) -> bool:
        return bool(self._task and self._task.worker.running)

    def forecast(self, with_unlabelled: bool) -> dict[str, Any]:
        """What a run would learn from and take, and whether it would pay."""
        said, unlabelled = self._project.answers.said, self._unlabelled()
        if not said.classes:
            raise VocalError("name a class first")
        confirmed = [box for box in said.boxes.values() if box.yes]
        counts, photos = Counter(box.class_id for box in confirmed), len({box.photo for box in confirmed})
        told = self._trainer.forecast(self._project, unlabelled * with_unlabelled, self._networks)
        return {
            "photos": photos,
            "boxes": len(confirmed),
            "complete": len(said.complete) - len(said.outdated),
            "unlabelled": len(unlabelled),
            "seconds": told.seconds,
            "heldOut": told.held_out,
            "device": told.device,
            "needs": {"photos": _ENOUGH_PHOTOS, "boxes": _ENOUGH_BOXES, "aClass": _ENOUGH_OF_A_CLASS},
            "thin": [entry.name for i, entry in said.classes.items() if counts[i] < _ENOUGH_OF_A_CLASS],
        }

    def start(self, size: ModelSize, with_unlabelled: bool) -> None:
        told = self.forecast(with_unlabelled)
        unlabelled = self._unlabelled() * with_unlabelled
        if not told["boxes"] and not unlabelled:
            raise VocalError("there is nothing to train on yet; draw some boxes")
        record = Record(size, told["photos"], told["boxes"], unlabelled, told["seconds"][size])
        with self._lock:
            self._require_idle()
            with self._project.answers.lock:
                run = new_run(self._project, record)
            self._train(run)

    def resume(self, number: int) -> None:
        with self._lock:
            self._require_idle()
            if (run := self.run(number)).record.summary:
                raise VocalError("that run has ended already")
            self._train(run)

    def export(self, number: int) -> None:
        with self._lock:
            self._require_idle()
            run = self.run(number)
            self._task = _Task(run, True, Worker(partial(_export, run.folder, self._checkpoint(run.record))))

    def cancel(self) -> None:
        with self._lock:
            if self._task:
                self._task.worker.cancel()

    def run(self, number: int) -> StoredRun:
        if not (run := next((one for one in runs_of(self._project) if one.number == number), None)):
            raise VocalError(f"there is no run number {number}")
        return run

    def view(self) -> list[dict[str, Any]]:
        """The runs that have a model, and the latest in any case."""
        shown, task = [], self._task
        running = self.running  # before the files are read, so that a run that has ended has its own
        for place, run in enumerate(runs_of(self._project)):
            own = task if task and task.run == run else None
            try:
                told = self._stored(run)
            except VocalError as error:
                shown.append({"number": run.number, "error": str(error)})
                continue
            if own and running:
                seconds = round(time.monotonic() - own.worker.started)
                told["task"] = vars(own.worker.stage) | {"seconds": seconds, "isExport": own.is_export}
            if told["summary"] or own or not place:
                shown.append(told | {"error": own and own.worker.error})
        return shown

    def _stored(self, run: StoredRun) -> dict[str, Any]:
        record, photos = run.record, self._project.photo_set.root
        words = ["vocal", "detect", photos, "--bank", run.folder / MODEL_FILE]
        words += ["--checkpoint", checkpoint] if (checkpoint := self._checkpoint(record)) else []
        files = [path for name in RUN_FILES if (path := run.folder / name).is_file()]
        return msgspec.to_builtins(record) | {
            "number": run.number,
            "unlabelled": len(record.unlabelled),
            "folder": str(run.folder),
            "command": shlex.join(map(str, words)),
            "files": {path.name: path.stat().st_size for path in files},
        }

    def _unlabelled(self) -> list[str]:
        """Not a dataset's validation or test photos, which the user may score it on."""
        said, photo_set = self._project.answers.said, self._project.photo_set
        scored = {name for name, one in said.imported.items() if one.split in ("val", "test")}
        taken = said.by_photo.keys() | set(photo_set.faults) | scored
        return evenly([name for name in photo_set.names if name not in taken], _MOST_UNLABELLED)

    def _checkpoint(self, record: Record) -> Path | None:
        """The other sizes have no bank in them, and refuse one."""
        return self._networks.checkpoint if record.size == "large" else None

    def _require_idle(self) -> None:
        if self.running:
            raise VocalError("a model is being trained or exported; wait for it, or cancel it")

    def _train(self, run: StoredRun) -> None:
        work = partial(self._trainer.train, run, self._project.photo_set.root, self._networks)
        self._task = _Task(run, False, Worker(work))


def _export(folder: Path, checkpoint: Path | None) -> None:
    from vocal.jobs.onnx_model import export_onnx

    export_onnx(folder / MODEL_FILE, checkpoint, folder / ONNX_FILE, None)
