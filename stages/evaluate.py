"""Score the detections class by class, and in the bootstrap's draws of the photos."""

import polars as pl

from stages import artifacts
from vocal.classes import load_vocabulary
from vocal.detectors.runs import DetectionStore
from vocal.evaluation.evaluate import evaluate, resample
from vocal.support.errors import exit_on_error
from vocal.support.files import write_table


def main() -> None:
    store, vocabulary = DetectionStore(artifacts.DETECTIONS), load_vocabulary(artifacts.VOCABULARY)
    tables = [
        pl.read_parquet(path) for path in (artifacts.IMAGES, artifacts.SCORED_BOXES, artifacts.EXAMPLES)
    ]
    write_table(artifacts.CLASS_AP, evaluate(store, vocabulary, *tables))
    write_table(artifacts.RESAMPLED_AP, resample(store, *tables))


if __name__ == "__main__":
    exit_on_error(main)
