"""Run the detector on the scored photos, with each classifier under each wording."""

from functools import partial

import polars as pl

from stages import artifacts
from vocal.classifiers.bank import Bank
from vocal.detectors.detect_all import detect_all
from vocal.detectors.frozen.detector import FrozenDetector
from vocal.detectors.frozen.features import load_features
from vocal.detectors.frozen.head import Head
from vocal.detectors.protocol import Detector
from vocal.detectors.runs import NAMES, DetectionStore
from vocal.params import Params
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.vocabulary import load_vocabulary


def run(detector: Detector, params: Params, shard: tuple[int, int] = (0, 1)) -> None:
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
        shard,
    )


def run_on_detectron2(params: Params) -> None:
    from detectron2.utils import comm

    from vocal.detectors.centernet2.checkpoints import Checkpoint
    from vocal.detectors.centernet2.detector import CenterNet2Detector

    detector = CenterNet2Detector(Checkpoint.load(artifacts.DETECTOR), params.centernet2, params.precision)
    run(detector, params, (comm.get_rank(), comm.get_world_size()))


def main() -> None:
    params = load_params()
    if params.detector.kind == "frozen":
        run(FrozenDetector(Head.load(artifacts.DETECTOR), load_features(artifacts.SCORED_REGIONS)), params)
    else:
        from vocal.detectors.rcnn.launch import launch

        launch(
            partial(run_on_detectron2, params), params.launch.model_copy(update={"machines": 1, "url": None})
        )


if __name__ == "__main__":
    exit_on_error(main)
