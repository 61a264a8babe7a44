"""CPU time to search a photo whose features are cached, with five boxes a class.

To time a release, run this file by its path, with that checkout as PYTHONPATH.
"""

import time
from pathlib import Path
from statistics import median
from typing import Any, cast

import typer

from vocal.detector import Detector
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring


def main(folder: Path, photos: int = 10, rounds: int = 3) -> None:
    dataset = read_for_scoring(folder, None, None, needs_training=True)
    detector, seconds = Detector(cast(Any, classes_of(dataset, 5, 0)[0])), []
    paths = dataset.images.filter("scored")["path"][:photos].to_list()
    for _ in range(1 + rounds):  # the first fills the cache
        started = time.process_time()
        list(detector.detect_many(paths))
        seconds.append((time.process_time() - started) / len(paths))
    print(f"{len(detector.names)} classes: {1000 * median(seconds[1:]):.0f} ms a photo")


if __name__ == "__main__":
    typer.run(main)
