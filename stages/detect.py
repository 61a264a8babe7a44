"""Run the detector on the scored photos, with each classifier under each wording."""

from functools import partial

import polars as pl

from stages import artifacts
from vocal.bank.bank import Bank
from vocal.classes import load_vocabulary
from vocal.detectors.detect_all import detect_all
from vocal.detectors.kinds import kind_for
from vocal.detectors.processes import shard
from vocal.detectors.runs import DetectionStore
from vocal.language.synonyms import NAMES
from vocal.params import Params
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.runtime import Runtime


def run(params: Params) -> None:
    paths = {NAMES: artifacts.BANK} | {
        path.stem: path for path in sorted(artifacts.SYNONYM_BANKS.glob("*.pt"))
    }
    detect_all(
        kind_for(params).load(artifacts.DETECTOR, params, Runtime(params.precision)),
        pl.read_parquet(artifacts.IMAGES).filter("scored"),
        load_vocabulary(artifacts.VOCABULARY),
        {wording: Bank.load(path) for wording, path in paths.items()},
        params.detect,
        DetectionStore(artifacts.DETECTIONS),
        shard(),
    )


def main() -> None:
    params = load_params()
    kind_for(params).launch(partial(run, params), params, training=False)


if __name__ == "__main__":
    exit_on_error(main)
