"""What alignment adds over equal weights in the default detector, on clean inputs and on wrong ones."""

import random
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, cast

import numpy as np
import typer

from benchmarks.switches import SWITCHES
from benchmarks.wild import with_two_wrong
from vocal.classes import GivenClass
from vocal.detector import Detector
from vocal.evaluation.bootstrap import photo_counts, resampled_ap50
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import Dataset
from vocal.jobs.evaluate import evaluate_detector
from vocal.report.markdown import markdown_table


def clean(dataset: Dataset, seed: int) -> list[GivenClass]:
    return classes_of(dataset, 5, seed)[0]


def wrong_descriptions(dataset: Dataset, seed: int) -> list[GivenClass]:
    """Each class is described rightly once, and twice as another class."""
    classes, rng = clean(dataset, seed), random.Random(seed)

    def described(given: GivenClass) -> GivenClass:
        first, second = rng.choices([other.name for other in classes if other is not given], k=2)
        return replace(
            given, descriptions=[f"It is a {given.name}.", f"It is a {first}.", f"It looks like a {second}."]
        )

    return list(map(described, classes))


INPUTS: dict[str, Callable[[Dataset, int], list[GivenClass]]] = {
    "clean": clean,
    "wrong-examples": lambda dataset, seed: with_two_wrong(dataset, seed, True)[0],
    "wrong-descriptions": wrong_descriptions,
}


def ap50(dataset: Dataset, classes: list[GivenClass], switches: list[str]) -> np.ndarray:
    """On the scored photos, and then on each of the bootstrap's draws of them."""
    with ExitStack() as stack:
        for switch in switches:
            stack.enter_context(SWITCHES[switch]())
        evaluation = evaluate_detector(Detector(cast(Any, classes)), dataset)
    images = dataset.images.filter("scored")
    drawn = resampled_ap50(evaluation.candidates, images, evaluation.truth, photo_counts(len(images)))
    return np.array([evaluation.figures["AP50"], *drawn])


def main(
    folder: Annotated[Path, typer.Argument(help="It holds one dataset a folder.")],
    inputs: str = ",".join(INPUTS),
    draws: int = 2,
) -> None:
    datasets = {p.name: read_for_scoring(p, None, None, True) for p in sorted(folder.iterdir()) if p.is_dir()}
    for title in inputs.split(","):
        rows: list[list[Any]] = []
        gains = []
        for name, dataset in datasets.items():
            if title == "clean" or len(dataset.vocabulary) > 1:
                given = [INPUTS[title](dataset, seed) for seed in range(draws)]
                aligned, equal = (
                    np.mean([ap50(dataset, classes, switches) for classes in given], 0)
                    for switches in ([], ["no-alignment"])
                )
                gains.append(gain := aligned - equal)
                rows.append([name, aligned[0], equal[0], gain[0], *np.nanpercentile(gain[1:], [2.5, 97.5])])
        means = [fmean(row[column] for row in rows) for column in (1, 2, 3)]
        rows.append(["mean", *means, *np.nanpercentile(np.mean(gains, 0)[1:], [2.5, 97.5])])
        print(
            markdown_table([title, "aligned", "equal", "gain", "low", "high"], rows), end="\n\n", flush=True
        )


if __name__ == "__main__":
    typer.run(main)
