"""Train the detector on base classes. The scored boxes are not among its inputs."""

from functools import partial

from stages import artifacts
from vocal.classes import load_vocabulary
from vocal.detectors.kinds import kind_for, trained_classifier
from vocal.detectors.processes import writes_files
from vocal.detectors.training_data import TrainingData
from vocal.params import Params
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.files import write_json

_LOSSES = artifacts.PLOTS / "detector_loss.json"


def train(params: Params) -> None:
    data = TrainingData(
        load_vocabulary(artifacts.VOCABULARY),
        trained_classifier(params),
        artifacts.IMAGES,
        artifacts.TRAINING_BOXES,
        artifacts.EXAMPLES,
        artifacts.ALL_CAPTIONS,
        artifacts.MENTIONS,
        artifacts.EMBEDDINGS,
        artifacts.BANK,
        artifacts.ENRICHED_BANK,
        artifacts.BOX_HEAD,
        artifacts.TRAINING_REGIONS,
        artifacts.SUPPORT,
    )
    trained = kind_for(params).train(params, data)
    if writes_files():
        trained.save(artifacts.DETECTOR)
        write_json(_LOSSES, trained.losses)


def main() -> None:
    params = load_params()
    kind_for(params).launch(partial(train, params), params, training=True)


if __name__ == "__main__":
    exit_on_error(main)
