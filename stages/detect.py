"""Run the detector on the scored photos, with each classifier under each wording."""

from functools import partial

import polars as pl
from torch import distributed

from stages import artifacts
from vocal.bank.bank import Bank
from vocal.classes import load_vocabulary
from vocal.detectors.detect_all import detect_all
from vocal.detectors.frozen.detector import FrozenDetector
from vocal.detectors.frozen.features import load_features
from vocal.detectors.frozen.head import Head
from vocal.detectors.protocol import Detector
from vocal.detectors.runs import DetectionStore
from vocal.language.synonyms import NAMES
from vocal.params import Params
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error


def run(detector: Detector, params: Params) -> None:
    paths = {NAMES: artifacts.BANK} | {
        path.stem: path for path in sorted(artifacts.SYNONYM_BANKS.glob("*.pt"))
    }
    detect_all(
        detector,
        pl.read_parquet(artifacts.IMAGES).filter("scored"),
        load_vocabulary(artifacts.VOCABULARY),
        {wording: Bank.load(path) for wording, path in paths.items()},
        list(dict.fromkeys(params.detect.classifiers)),
        params.detect.max_detections,
        DetectionStore(artifacts.DETECTIONS),
        (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1),
    )


def run_centernet2(params: Params) -> None:
    from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
    from vocal.detectors.detectron.centernet2.detector import CenterNet2Detector

    run(CenterNet2Detector(Checkpoint.load(artifacts.DETECTOR), params.centernet2, params.precision), params)


def run_baron(params: Params) -> None:
    from vocal.detectors.detectron.baron.detector import BaronDetector
    from vocal.detectors.detectron.baron.model import Baron
    from vocal.encoders.word_reader import WordReader

    reader = WordReader(params.encoder, params.precision, params.baron.siglip_padding)
    run(BaronDetector(Baron.load(artifacts.DETECTOR), reader, params.baron, params.precision), params)


def main() -> None:
    params = load_params()
    if params.detector.kind == "frozen":
        run(FrozenDetector(Head.load(artifacts.DETECTOR), load_features(artifacts.SCORED_REGIONS)), params)
    else:
        from vocal.detectors.detectron.launch import launch

        worker = {"centernet2": run_centernet2, "baron": run_baron}[params.detector.kind]
        launch(partial(worker, params), params.launch.model_copy(update={"machines": 1, "url": None}))


if __name__ == "__main__":
    exit_on_error(main)
