"""AP50 against the number of answers, where a dataset's training labels answer the review queue.

It starts from the names and one drawn box a class. A question gets a yes if a true box of its class overlaps
it by an IoU of 0.5, and otherwise a no; no box is relabelled or moved.
"""

import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, cast

import torch
import typer
from torchvision.ops import box_iou

from benchmarks.wild import draws_of, with_boxes
from vocal.classes import Example
from vocal.detector import Detection, Detector
from vocal.detectors.questions import answers_in
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.formats.lazy_photo import identity_of
from vocal.jobs.evaluate import evaluate_detector
from vocal.report.markdown import markdown_table

Questions = list[tuple[str, Detection]]
Asker = Callable[[Detector, list[str], int, random.Random], Questions]
_PAGE, _LOWEST_RANDOM_SCORE = 12, 0.02  # as on the page: its grid, and the end of its slider


def by_the_queue(detector: Detector, photos: list[str], count: int, _: random.Random) -> Questions:
    return detector.questions(photos, count)


def at_random(detector: Detector, photos: list[str], count: int, rng: random.Random) -> Questions:
    """Among the suggestions that are not answered yet. The classes take turns here too."""
    answers, pools = answers_in(detector._given), defaultdict(list)
    for photo in photos:
        for found in answers[identity_of(photo)].open_among(detector.detect(photo, _LOWEST_RANDOM_SCORE)):
            pools[found.name].append((photo, found))
    turns = [
        (turn + rng.random(), question)
        for pool in pools.values()
        for turn, question in enumerate(rng.sample(pool, len(pool)))
    ]
    return [question for _, question in sorted(turns, key=lambda pair: pair[0])[:count]]


ASKERS: dict[str, Asker] = {"queue": by_the_queue, "random": at_random}


def curve(dataset: Dataset, seed: int, ask: Asker, marks: list[int], shots: int) -> list[dict[str, Any]]:
    """The figures after each number of answers a class."""
    images, names = dataset.images.filter("train"), [entry.name for entry in dataset.vocabulary]
    truth = defaultdict(list)
    for path, class_id, *corners in dataset.boxes.join(images, on="image_id")[
        "path", "class_id", *CORNERS
    ].rows():
        truth[path, names[class_id]].append(corners)
    classes = classes_of(dataset, shots, seed)[0]
    for given in classes:
        given.examples = [Example(one.photo, one.box) for one in given.examples]
    detector, rng, asked, results = Detector(cast(Any, classes)), random.Random(seed), 0, []
    for mark in marks:
        while count := min(_PAGE, mark * len(names) - asked):
            said: dict[bool, defaultdict[str, list]] = {True: defaultdict(list), False: defaultdict(list)}
            for photo, found in ask(detector, images["path"].to_list(), count, rng):
                overlaps = box_iou(
                    torch.tensor([found.box]), torch.tensor(truth[photo, found.name]).view(-1, 4)
                )
                said[bool((overlaps >= 0.5).any())][found.name].append((photo, found.box))
            detector.add(examples=said[True], negatives=said[False] or None)
            asked += count
        results.append(evaluate_detector(detector, dataset).figures)
    return results


def main(
    folder: Annotated[Path, typer.Argument(help="It holds one dataset a folder.")] = Path(
        "../shared/data/wild"
    ),
    runs: Annotated[str, typer.Option(help="Of queue, random and five.")] = "queue,random,five",
    answers: Annotated[str, typer.Option(help="A class, at which to score.")] = "5,10,20",
    shots: Annotated[int, typer.Option(help="Drawn boxes a class to start with.")] = 1,
    draws: int = 3,
    tuning: bool = False,
    only: Annotated[str, typer.Option(help="Some of the datasets, separated by commas.")] = "",
) -> None:
    paths = [p for p in sorted(folder.iterdir()) if p.is_dir() and (not only or p.name in only.split(","))]
    datasets = [read_for_scoring(path, None, None, needs_training=True) for path in paths]
    marks = sorted(map(int, answers.split(",")))
    for run in runs.split(","):
        results = [
            [
                [with_boxes(5, *draw)] if run == "five" else curve(*draw, ASKERS[run], marks, shots)
                for draw in draws_of(dataset, run, draws, tuning)
            ]
            for dataset in datasets
        ]
        rows = []
        for key in ("AP50", "F1"):
            for step in range(len(results[0][0])):
                means = [fmean(steps[step][key] for steps in drawn) for drawn in results]
                rows.append([key if run == "five" else f"{key}, {marks[step]} answers", *means, fmean(means)])
        print(markdown_table([run, *(path.name for path in paths), "mean"], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
