"""A project's training runs. Each has a folder of its own, so that none replaces another's model."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from vocal.support.errors import VocalError
from vocal.support.files import MAX_JSON_BYTES, read_bytes, read_json, write_bytes
from vocal.teach.journal import ANSWERS_FILE
from vocal.teach.project import START_FILE, Project

MODEL_FILE, ONNX_FILE = "model.pt", "model.onnx"
RUN_FILES = MODEL_FILE, ONNX_FILE, f"{ONNX_FILE}.json", "model-sheet.jpg"
_RUNS, _RECORD_FILE, _VERSION = "trained", "run.json", 1
ModelSize = Literal["large", "small", "nano"]


@dataclass(frozen=True)
class Forecast:
    seconds: dict[str, int]  # by size
    held_out: int  # photos that it would be scored on
    device: str


class Figures(msgspec.Struct):
    ap50: float
    ap: float
    f1: float


class Record(msgspec.Struct):
    size: ModelSize
    photos: int  # with an answer
    boxes: int
    unlabelled: list[str]
    seconds: int  # as forecast
    summary: str = ""  # empty until it has ended
    trained: Figures | None = None
    quick: Figures | None = None  # the bank's, on the same photos
    warnings: list[str] = []
    kind: str = "VOCAL training"
    version: int = _VERSION


class _Header(msgspec.Struct):
    version: int


@dataclass(frozen=True)
class StoredRun:
    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name.partition("-")[0])

    @property
    def record(self) -> Record:
        if (version := read_json(path := self.folder / _RECORD_FILE, _Header).version) > _VERSION:
            raise VocalError(f"{path}: format {version}, but this VOCAL reads {_VERSION}; upgrade it")
        return read_json(path, Record)

    def save(self, record: Record) -> None:
        write_bytes(self.folder / _RECORD_FILE, msgspec.json.encode(record) + b"\n")


def runs_of(project: Project) -> list[StoredRun]:
    """The latest first."""
    return [run for run in _numbered(project) if (run.folder / _RECORD_FILE).is_file()]


def new_run(project: Project, record: Record) -> StoredRun:
    """With a copy of what was said so far. Hold the answers' lock."""
    number = max((run.number for run in _numbered(project)), default=0) + 1
    run = StoredRun(project.folder / _RUNS / f"{number}-{record.size}")
    for name in [ANSWERS_FILE] + [START_FILE] * bool(project.answers.said.bank_names):
        write_bytes(run.folder / name, read_bytes(project.folder / name, MAX_JSON_BYTES))
    run.save(record)
    return run


def _numbered(project: Project) -> list[StoredRun]:
    folders = [one for one in (project.folder / _RUNS).glob("*") if re.fullmatch(r"[0-9]{1,9}-.*", one.name)]
    return sorted(map(StoredRun, folders), key=lambda run: -run.number)
