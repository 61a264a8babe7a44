"""The default detector on datasets from other fields, as `vocal evaluate` scores it, beside plain OWL-ViT."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, cast

import numpy as np
import polars as pl
import torch
import typer

from benchmarks.plain_owl import PlainOwl
from benchmarks.switches import SWITCHES
from vocal.classes import Example, GivenClass
from vocal.detector import Detector
from vocal.evaluation.average_precision import Scorer
from vocal.evaluation.matching import matched
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import DETECTIONS, Dataset, photo_of
from vocal.formats.photos import open_photo
from vocal.jobs.evaluate import Evaluation, evaluate_detector
from vocal.report.markdown import markdown_table

Figures = dict[str, Any]
_SHOTS, _WRONG, _FOLDS, _LEAST_THRESHOLD = 5, 2, 3, 0.05
_KEYS = ("AP50", "AP", "AP50_all_labels", "F1", "best_F1", "boxes_per_object", "named", "doubted")
plain_owl = cache(PlainOwl)


def best_f1(evaluation: Evaluation) -> float:
    """At the threshold that suits these photos best."""
    found = evaluation.candidates.filter(pl.col("score") > _LEAST_THRESHOLD)
    hits = matched(found, evaluation.truth)[0]["hit"].to_numpy()
    return float((200 * hits.cumsum() / (np.arange(len(hits)) + 1 + len(evaluation.objects))).max(initial=0))


def scored(
    dataset: Dataset,
    classes: list[GivenClass],
    wrong: frozenset[str] = frozenset(),
    unlabelled: Sequence[str] = (),
) -> Figures:
    """With the percent of the `wrong` examples that are named to the user, and of the others."""
    detector = Detector(cast(Any, classes), unlabelled=unlabelled)
    evaluation, doubts = evaluate_detector(detector, dataset), "\n".join(detector.doubts)
    figures = evaluation.figures | {"best_F1": best_f1(evaluation)}
    labels = [f"{given.name}: the example {example.label}" for given in classes for example in given.examples]
    for key, listed in (("named", wrong), ("doubted", set(labels) - wrong)):
        figures[key] = 100 * fmean(label in doubts for label in listed) if listed else None
    return figures


def with_boxes(shots: int, dataset: Dataset, seed: int) -> Figures:
    return scored(dataset, classes_of(dataset, shots, seed)[0])


def with_unlabelled(dataset: Dataset, seed: int) -> Figures:
    """By names, with the training photos."""
    return scored(
        dataset, classes_of(dataset, 0, seed)[0], unlabelled=dataset.images.filter("train")["path"].to_list()
    )


def with_all_boxes(dataset: Dataset, seed: int) -> Figures:
    return scored(dataset, classes_of(dataset, None, seed)[0])


def with_cut_outs(dataset: Dataset, seed: int) -> Figures:
    def cut(example: Example) -> Example:
        return Example(open_photo(str(example.photo)).crop(cast(Any, example.box)))

    return scored(
        dataset,
        [replace(c, examples=list(map(cut, c.examples))) for c in classes_of(dataset, _SHOTS, seed)[0]],
    )


def with_two_wrong(dataset: Dataset, seed: int, every_class: bool) -> tuple[list[GivenClass], frozenset[str]]:
    """Two of five examples are other classes' objects, in every class or in one. With their labels."""
    classes, rng, wrong = classes_of(dataset, _SHOTS, seed)[0], random.Random(seed), set()
    spare = [given.examples[_SHOTS:] for given in classes_of(dataset, None, seed)[0]]
    for index in range(len(classes)) if every_class else [rng.randrange(len(classes))]:
        others = [example for other, listed in enumerate(spare) if other != index for example in listed]
        if len(others) >= _WRONG and len((given := classes[index]).examples) == _SHOTS:
            given.examples[-_WRONG:] = rng.sample(others, _WRONG)
            wrong |= {f"{given.name}: the example {example.label}" for example in given.examples[-_WRONG:]}
    return classes, frozenset(wrong)


def with_wrong_boxes(every_class: bool, dataset: Dataset, seed: int) -> Figures:
    return scored(dataset, *with_two_wrong(dataset, seed, every_class))


def with_plain_owl(shots: int, dataset: Dataset, seed: int) -> Figures:
    owl, classes, images = plain_owl(), classes_of(dataset, shots, seed)[0], dataset.images.filter("scored")
    queries = (
        torch.stack([owl.by_examples(c.examples) for c in classes])
        if shots
        else owl.by_names([c.name for c in classes])
    )
    rows = [
        (row["image_id"], *found, None)
        for row in images.rows(named=True)
        for found in owl.scored(photo_of(row), queries, 1000)
    ]
    scorer = Scorer(images, dataset.boxes, list(range(len(classes))), "box", 300)
    return {"AP50_all_labels": fmean(scorer.score(pl.LazyFrame(rows, DETECTIONS, orient="row"))["AP50"])}


RUNS: dict[str, Callable[[Dataset, int], Figures]] = {
    "names": partial(with_boxes, 0),
    "unlabelled": with_unlabelled,
    "one": partial(with_boxes, 1),
    "five": partial(with_boxes, _SHOTS),
    "all": with_all_boxes,
    "cut-outs": with_cut_outs,
    "wrong": partial(with_wrong_boxes, True),
    "wrong-in-one": partial(with_wrong_boxes, False),
    "owl-names": partial(with_plain_owl, 0),
    "owl-guided": partial(with_plain_owl, _SHOTS),
}
_WITHOUT_DRAWS = ("names", "unlabelled", "all", "owl-names")


def draws_of(dataset: Dataset, run: str, draws: int, tuning: bool) -> Iterator[tuple[Dataset, int]]:
    """Tuning never opens a scored photo: each draw scores another third of the training photos."""
    for seed in range(draws if tuning or run not in _WITHOUT_DRAWS else 1):
        held = pl.int_range(pl.len()) % _FOLDS == seed % _FOLDS
        images = dataset.images.filter("train").with_columns(train=~held, scored=held)
        yield replace(dataset, images=images) if tuning else dataset, seed


def main(
    folder: Annotated[Path, typer.Argument(help="It holds one dataset a folder.")] = Path(
        "../shared/data/wild"
    ),
    runs: Annotated[
        str, typer.Option(help=f"Of {', '.join(RUNS)}; RUN:SWITCH ablates.")
    ] = "names,one,five,owl-names,owl-guided",
    draws: int = 3,
    tuning: bool = False,
    only: Annotated[str, typer.Option(help="Some of the datasets, separated by commas.")] = "",
) -> None:
    paths = [p for p in sorted(folder.iterdir()) if p.is_dir() and (not only or p.name in only.split(","))]
    datasets = [read_for_scoring(path, None, None, needs_training=True) for path in paths]
    for title in runs.split(","):
        run, *switches = title.split(":")
        with ExitStack() as stack:
            for switch in switches:
                stack.enter_context(SWITCHES[switch]())
            results = [[RUNS[run](*draw) for draw in draws_of(one, run, draws, tuning)] for one in datasets]
        rows = []
        for key in _KEYS:
            values = [
                [figures[key] for figures in drawn if figures.get(key) is not None] for drawn in results
            ]
            means = [fmean(listed) if listed else None for listed in values]
            if known := [mean for mean in means if mean is not None]:
                rows.append([key, *means, fmean(known)])
        print(markdown_table([title, *(path.name for path in paths), "mean"], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
