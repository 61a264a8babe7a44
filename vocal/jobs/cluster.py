"""Detecting in many photos on a Ray cluster. Ray Data deals out the work, and repeats a lost worker's."""

import logging
import os
import pickle
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vocal.formats.detections import PhotoResult
from vocal.formats.exports import PARQUET_FILE, photo_columns, photo_rows
from vocal.formats.long_table import long_table, sink
from vocal.formats.photos import file_and_page
from vocal.jobs.folder import named_photo, photo_key
from vocal.jobs.resume_file import ResumeFile
from vocal.jobs.search import Search, entry_of, result_of
from vocal.support.cache import digest
from vocal.support.errors import VocalError, warn
from vocal.support.extras import extra
from vocal.support.outputs import OutputFolder
from vocal.support.progress import progress

_CORES_PER_WORKER = 4  # each holds its own networks, so one a core would run out of memory
_PHOTOS_PER_TASK, _TASKS_PER_WORKER = 32, 4
_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    """VOCAL starts no cluster, so that its ports and what Ray reports stay the user's choice."""
    if address in ("", "local") or "://" in address:
        raise VocalError(f"--ray cannot be {address!r}; it accepts auto, or a running cluster's HOST:PORT")
    ray = extra("ray", "ray")
    extra("ray.data", "ray")
    try:
        if address != "auto":  # Ray would retry a mistyped address for minutes
            place = urlsplit(f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise VocalError(f"cannot join a Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    try:
        yield
    finally:
        ray.shutdown()


def detect_on_cluster(
    search: Search,
    photos: Mapping[str, Path],
    out: OutputFolder,
    done: ResumeFile,
    workers: int | None,
    on_photo: Callable[[PhotoResult], None],
) -> tuple[int, int]:
    """Write the Parquet export. Returns the numbers of detections and of photos that could be read."""
    detections = read = 0
    with long_table(photo_columns(bool(search.masks))) as table:
        for name, entry in progress(_entries(search, photos, done, workers), "Detecting", len(photos)):
            on_photo(photo := result_of(name, entry))
            table.extend(rows := photo_rows(photo))
            detections, read = detections + len(rows), read + 1
        if not read:
            raise VocalError("none of the photos could be read")
        with out.writing(PARQUET_FILE) as scratch:
            sink(table.scan(), scratch)
    return detections, read


def _entries(
    search: Search, photos: Mapping[str, Path], done: ResumeFile, workers: int | None
) -> Iterator[tuple[str, bytes]]:
    """Those of an interrupted run first, and then the others as they come."""
    keys = {}
    for name, path in photos.items():
        if entry := done.get(key := digest(search.key, photo_key(path))):
            yield name, entry
        else:
            keys[name] = key
    for row in _run(search, {name: photos[name] for name in keys}, workers) if keys else ():
        if row["fault"]:
            warn(f"skipped {os.fsdecode(row['fault'])}")
        else:
            done.set(keys[name := os.fsdecode(row["name"])], row["entry"])
            yield name, row["entry"]


def _run(search: Search, photos: Mapping[str, Path], workers: int | None) -> Iterator[Any]:
    ray = extra("ray", "ray")
    settings = ray.data.DataContext.get_current()
    settings.enable_progress_bars = settings.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    gpus = search.detector.device != "cpu"
    workers, resources = _pool([node["Resources"] for node in ray.nodes() if node["Alive"]], workers, gpus)
    items = [{"name": os.fsencode(name), "path": os.fsencode(path)} for name, path in photos.items()]
    tasks = min(len(items), max(len(items) // _PHOTOS_PER_TASK, workers * _TASKS_PER_WORKER))
    workers = min(workers, tasks)
    try:
        yield from (
            ray.data.from_items(items, override_num_blocks=tasks)
            .map_batches(
                _Worker,
                fn_constructor_args=[pickle.dumps(search)],
                batch_format="pyarrow",
                batch_size=None,
                compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
                **resources,
            )
            .iter_rows()
        )
    except ray.exceptions.RayError as error:
        # Its text is the worker's traceback, and then advice.
        cause = [str(error).splitlines()[0], *re.findall(r"^[\w.]*Error: (.+)", str(error), re.MULTILINE)][-1]
        raise VocalError(f"a Ray worker failed: {cause}; the same command goes on from here") from None


def _pool(nodes: list[dict[str, float]], workers: int | None, gpus: bool) -> tuple[int, dict[str, int]]:
    """The number of workers, and what each asks for: a GPU if there are any, or else a share of the cores."""
    if gpus and (count := int(sum(node.get("GPU", 0) for node in nodes))):
        return workers or count, {"num_gpus": 1}
    cores = [int(node.get("CPU", 0)) for node in nodes]
    each = max(1, min(max(cores), sum(cores) // workers if workers else _CORES_PER_WORKER))
    return workers or max(1, sum(count // each for count in cores)), {"num_cpus": each}


class _Worker:
    def __init__(self, search: bytes) -> None:
        self._search = pickle.loads(search)

    def __call__(self, task: Any) -> Any:
        """An Arrow table of names and paths, to one of names with an entry or a fault."""
        rows, size = task.to_pylist(), self._search.batch_size
        done = [row for start in range(0, len(rows), size) for row in self._batch(rows[start : start + size])]
        return extra("pyarrow", "ray").Table.from_pylist(done)

    def _batch(self, rows: list[dict[str, bytes]]) -> Iterator[dict[str, bytes]]:
        opened = {}
        for row in rows:
            path = Path(os.fsdecode(row["path"]))
            if not os.path.lexists(file_and_page(path)[0]):
                raise VocalError(
                    f"{path} is not on the worker's machine; all must see the photos at one path"
                )
            try:
                opened[row["name"]] = named_photo(os.fsdecode(row["name"]), path)
            except VocalError as error:
                yield {"name": row["name"], "entry": b"", "fault": os.fsencode(str(error))}
        # A folder this large would only churn the workers' caches.
        results = self._search(list(opened.values()), cache=False)
        for (name, photo), found in zip(opened.items(), results, strict=True):
            yield {"name": name, "entry": entry_of(photo, found), "fault": b""}
