"""Train what the detector needs to propose boxes, if anything, on the dataset's base boxes."""

from stages import artifacts
from vocal.detectors.kinds import kind_for
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error


def main() -> None:
    params = load_params()
    kind_for(params).train_boxes(params, artifacts.IMAGES, artifacts.TRAINING_BOXES, artifacts.BOX_HEAD)


if __name__ == "__main__":
    exit_on_error(main)
