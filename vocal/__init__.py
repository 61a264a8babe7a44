"""Open-vocabulary object detection from words, example pictures, or both.

These names are the public library. The modules inside the package may change between releases.
"""

from typing import TYPE_CHECKING, Any

from vocal.support.errors import VocalError

if TYPE_CHECKING:
    from vocal.detector import Detection, Detections, Detector, draw

__version__ = "0.4.0"
__all__ = ["Detection", "Detections", "Detector", "VocalError", "draw"]


def __getattr__(name: str) -> Any:
    # Late, so that commands and stages that need no network do not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'vocal' has no attribute {name!r}")
    from vocal import detector

    return getattr(detector, name)
