"""The teach page's "% right" on a dataset's training photos, against `vocal evaluate` on its other photos."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from vocal.classes import Example
from vocal.detector import Detector
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.jobs.evaluate import evaluate_detector
from vocal.report.markdown import markdown_table


def main(datasets: Annotated[list[Path], typer.Argument(help="Each with a split.")]) -> None:
    for path in datasets:
        dataset, rows = read_for_scoring(path, None, None, needs_training=True), []
        classes = classes_of(dataset, None, 0)[0]
        photos = dataset.images.filter("train")["path", "width", "height"].rows()
        for marks in ([], [Example(photo, None, (width, height)) for photo, width, height in photos]):
            detector = Detector(cast(Any, classes), negatives=cast(Any, marks))
            truth = evaluate_detector(detector, dataset).figures["classes"]
            for name, rating in detector.estimate().items():
                rows.append([name, str(len(marks)), rating["precision"], truth[name]["precision"]])
        header = [path.name, "complete photos", "on the page", "vocal evaluate"]
        print(markdown_table(header, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
