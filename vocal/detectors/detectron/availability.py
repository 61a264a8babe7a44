"""Whether the detectors on detectron2 can run here."""

from importlib.util import find_spec

from vocal.support.errors import VocalError


def require_detectron2(what: str) -> None:
    if find_spec("detectron2") is None:
        raise VocalError(
            f"{what} needs detectron2 from conda-forge. In a checkout, put micromamba, mamba or conda on the "
            "PATH, delete .vocal-env, and use ./run again; or keep to the frozen detector"
        )
