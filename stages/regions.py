"""Extract the features of the training photos and the support set, which depend on no classifier."""

from stages import artifacts
from vocal.detectors.kinds import RegionFiles, kind_for
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error


def main() -> None:
    params = load_params()
    files = RegionFiles(
        artifacts.CLASSES,
        artifacts.IMAGES,
        artifacts.EXAMPLES,
        artifacts.BOX_HEAD,
        artifacts.TRAINING_REGIONS,
        artifacts.SUPPORT,
    )
    kind_for(params).find_regions(params, files)


if __name__ == "__main__":
    exit_on_error(main)
