"""Whether the detectors on detectron2 can run here."""

from importlib.util import find_spec

from vocal.support.errors import VocalError


def require_detectron2(kind: str) -> None:
    if find_spec("detectron2") is None:
        raise VocalError(
            f"detector.kind is {kind}, which needs detectron2 from conda-forge. Put micromamba, mamba or "
            "conda on the PATH, delete .vocal-env, and use ./run again; or set detector.kind to frozen"
        )
