"""`vocal teach` as a browser meets it: how soon it opens, how soon it learns, and its memory.

The large folder is a stand-in: links to one dataset's photos, again and again. The feature cache knows their
pixels, so its background is quick, but the server keeps for each link what it keeps for a photo.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import requests
import typer

from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.report.markdown import markdown_table

Call = Callable[..., Any]
_ANSWERS, _TIMED = 200, 15


def until(condition: Callable[[], Any]) -> float:
    start = time.perf_counter()
    while not condition():
        time.sleep(0.03)
    return time.perf_counter() - start


@contextmanager
def server(photos: Path, names: list[str], figures: dict[str, float]) -> Iterator[Call]:
    words = [sys.executable, "-c", "from vocal.cli import main; main()", "teach", str(photos), "--no-browser"]
    start = time.perf_counter()
    process = subprocess.Popen([*words, "--classes", ",".join(names)], stdout=subprocess.PIPE, text=True)
    assert process.stdout
    address, session = process.stdout.readline().split()[1], requests.Session()
    session.trust_env = False

    def call(path: str, body: Any = None) -> Any:
        (
            reply := session.request("POST" if body else "GET", f"{address}api/{path}", json=body)
        ).raise_for_status()
        return reply.content if path.endswith("picture") else reply.json()

    try:
        for path in ("photos", "state", "photos/0", "photos/0/picture"):
            call(path)
        figures["The first photo is shown, s"] = time.perf_counter() - start
        until(lambda: call("photos/0")["current"])
        figures["It has suggestions, s"] = time.perf_counter() - start
        yield call
    finally:
        process.send_signal(signal.SIGINT)
        figures["Peak memory, GB"] = os.wait4(process.pid, 0)[2].ru_maxrss / 1e6


def measured(dataset: Dataset, count: int, scratch: Path) -> dict[str, float]:
    """Half of the answers are true boxes, and half deny a true box's being of another class."""
    paths, names = dataset.images["path"].to_list(), [entry.name for entry in dataset.vocabulary]
    (photos := scratch / str(count)).mkdir()
    for index in range(count):
        (photos / f"{index}.jpg").symlink_to(paths[index % len(paths)])
    rng, figures = random.Random(0), dict[str, float]()
    rows = dataset.boxes.join(dataset.images, on="image_id", maintain_order="left")[
        "path", "class_id", *CORNERS
    ].rows()
    answers = [
        {
            "photo": paths.index(path),
            "class": 1 + (class_id + i % 2) % len(names),
            "box": box,
            "yes": not i % 2,
        }
        for i, (path, class_id, *box) in enumerate(rng.sample(rows, _ANSWERS + _TIMED))
    ]
    with server(photos, names, figures) as call:

        def updated(photo: int, said: list | None = None) -> float:
            start = time.perf_counter()
            if said:
                call("boxes", said)
            until(lambda: not call("state")["learning"] and call(f"photos/{photo}")["current"])
            return time.perf_counter() - start

        updated(0, answers[:_ANSWERS])
        waits = []
        for answer in answers[_ANSWERS:]:
            updated(answer["photo"])
            time.sleep(rng.uniform(0.5, 2.5))  # as a person would, so that background work is under way
            waits.append(updated(answer["photo"], [answer]))
        figures |= {"After an answer, median, s": median(waits), "After an answer, slowest, s": max(waits)}
        while call("state")["analysed"] < count:
            time.sleep(1)
        figures["After an answer, with all photos analysed, s"] = updated(0, [answers[0] | {"yes": False}])
        figures["A page of questions, s"] = until(lambda: call("questions"))
        figures["A COCO export, s"] = until(lambda: call("export/coco", {"now": True}))
    with server(photos, names, {}) as call:
        figures["After a new start, all answers are learned, s"] = until(lambda: not call("state")["backlog"])
    return figures


def main(
    dataset: Annotated[Path, typer.Argument(help="With at least 215 boxes.")] = Path(
        "../shared/data/wild/chess"
    ),
    photos: Annotated[str, typer.Option(help="Sizes of the folder, separated by commas.")] = "50,5000",
) -> None:
    counts, labelled = list(map(int, photos.split(","))), read_for_scoring(dataset, None, None, True)
    with tempfile.TemporaryDirectory() as scratch:
        results = [measured(labelled, count, Path(scratch)) for count in counts]
    rows = [[key, *(f"{figures[key]:.2f}" for figures in results)] for key in results[0]]
    title = f"{len(labelled.vocabulary)} classes, {_ANSWERS} answers"
    print(markdown_table([title, *(f"{count:,} photos" for count in counts)], rows))


if __name__ == "__main__":
    typer.run(main)
