"""Run the detector on the scored photos, with each classifier under each wording."""

import polars as pl

from stages import artifacts
from vocal.classifiers.bank import Bank
from vocal.detectors.detect import detect_all
from vocal.detectors.frozen.detector import FrozenDetector
from vocal.detectors.frozen.features import load_features
from vocal.detectors.frozen.head import Head
from vocal.detectors.runs import NAMES, DetectionStore
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.vocabulary import load_vocabulary


def main() -> None:
    params = load_params()
    paths = {NAMES: artifacts.BANK} | {
        path.stem: path for path in sorted(artifacts.SYNONYM_BANKS.glob("*.pt"))
    }
    detect_all(
        FrozenDetector(Head.load(artifacts.DETECTOR), load_features(artifacts.SCORED_REGIONS)),
        pl.read_parquet(artifacts.IMAGES).filter("scored"),
        load_vocabulary(artifacts.VOCABULARY),
        {wording: Bank.load(path) for wording, path in paths.items()},
        list(dict.fromkeys(params.detect.classifiers)),
        params.detect.max_detections,
        DetectionStore(artifacts.DETECTIONS),
    )


if __name__ == "__main__":
    exit_on_error(main)
