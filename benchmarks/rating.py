"""The teach page's "% right" on a dataset's training photos, against `vocal evaluate` on its other photos."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, cast

import polars as pl
import typer

from vocal.classes import PLENTY_OF_EXAMPLES, Example
from vocal.detector import Detector
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import Dataset
from vocal.jobs.evaluate import evaluate_detector
from vocal.report.markdown import markdown_table

_THRESHOLDS = (0.1, 0.25, 0.5, 0.75)
_MARGIN = 15


def compared(detector: Detector, dataset: Dataset) -> Iterator[tuple[str, float, Any, Any]]:
    """For each class and threshold, the precision on the page and on the other photos."""
    names, detector.threshold = [entry.name for entry in dataset.vocabulary], min(_THRESHOLDS)
    # The best box takes an object first, so a higher threshold changes no other box's match.
    judged = evaluate_detector(detector, dataset).detections
    for threshold, estimate in zip(_THRESHOLDS, detector.estimates(_THRESHOLDS), strict=True):
        for name, rating in estimate.items():
            hits = judged.filter(pl.col("score") > threshold, class_id=names.index(name))["hit"]
            yield name, threshold, rating["precision"], 100 * hits.sum() / len(hits) if len(hits) else None


def within_the_limit(dataset: Dataset) -> Dataset:
    """Without the training photos past the limit of examples, which the page does not count as complete."""
    counted = dataset.images.join(
        dataset.boxes.group_by("image_id").len(), on="image_id", how="left", maintain_order="left"
    )
    so_far = (counted["len"].fill_null(0) * counted["train"]).cum_sum()
    return replace(
        dataset, images=dataset.images.with_columns(train=pl.col("train") & (so_far <= PLENTY_OF_EXAMPLES))
    )


def main(
    datasets: Annotated[list[Path], typer.Argument(help="Each with a split.")],
    mixed: Annotated[bool, typer.Option(help="Split its photos anew, at random.")] = False,
) -> None:
    for path in datasets:
        dataset = read_for_scoring(path, None, None, needs_training=True)
        if mixed:
            images = dataset.images.with_columns(pl.col("train").shuffle(0))
            dataset = replace(dataset, images=images.with_columns(scored=~pl.col("train")))
        dataset = within_the_limit(dataset)
        classes, photos = (
            classes_of(dataset, None, 0)[0],
            dataset.images.filter("train")["path", "width", "height"].rows(),
        )
        complete = [Example(photo, None, (width, height)) for photo, width, height in photos]
        for marks in [complete] if mixed else ([], complete):
            rows = list(compared(Detector(cast(Any, classes), negatives=cast(Any, marks)), dataset))
            shown = [row for row in rows if row[2] is not None]
            near = sum(truth is not None and abs(figure - truth) <= _MARGIN for *_, figure, truth in shown)
            print(
                f"{path.name}, with {len(marks)} complete photos: {len(shown)} of {len(rows)} figures are "
                f"shown, and {near} of those are within {_MARGIN} points.\n"
            )
            cells = [[name, str(threshold), *figures] for name, threshold, *figures in shown]
            header = ["class", "threshold", "on the page", "vocal evaluate"]
            print(markdown_table(header, cells), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
