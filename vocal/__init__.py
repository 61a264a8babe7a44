"""Open-vocabulary object detection from words, example pictures, or both.

These names are the public library. The modules inside the package may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vocal.support.errors import VocalError

if TYPE_CHECKING:
    from vocal.detector import Detection, Detections, Detector, draw
    from vocal.training.jobs import train

__version__ = "0.4.0"
__all__ = ["Detection", "Detections", "Detector", "VocalError", "draw", "train"]


def __getattr__(name: str) -> Any:
    # Late, so that commands and stages that need no network do not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'vocal' has no attribute {name!r}")
    return getattr(import_module("vocal.training.jobs" if name == "train" else "vocal.detector"), name)
