"""Score the detections class by class."""

import polars as pl

from stages import artifacts
from vocal.classes import load_vocabulary
from vocal.detectors.runs import DetectionStore
from vocal.evaluation.evaluate import evaluate
from vocal.support.errors import exit_on_error
from vocal.support.files import write_table


def main() -> None:
    class_ap = evaluate(
        DetectionStore(artifacts.DETECTIONS),
        load_vocabulary(artifacts.VOCABULARY),
        pl.read_parquet(artifacts.IMAGES),
        pl.read_parquet(artifacts.SCORED_BOXES),
        pl.read_parquet(artifacts.EXAMPLES),
    )
    write_table(artifacts.CLASS_AP, class_ap)


if __name__ == "__main__":
    exit_on_error(main)
