"""Masks as COCO's run lengths, and as outlines."""

from typing import Any

import numpy as np
from hotcoco import mask as rle

from vocal.support.extras import extra


def encoded(mask: np.ndarray) -> str:
    counts = rle.encode(np.asfortranarray(mask, np.uint8))["counts"]
    return counts if isinstance(counts, str) else counts.decode()


def segmentation(runs: str, size: tuple[int, int]) -> dict[str, Any]:
    """As a COCO file has it, for a photo of `size` (width, height)."""
    return {"size": [size[1], size[0]], "counts": runs}


def area(mask: dict[str, Any]) -> int:
    return int(rle.area(mask))


def decoded(runs: str, size: tuple[int, int]) -> np.ndarray:
    """(H, W) booleans."""
    return rle.decode(segmentation(runs, size)).astype(bool)


def outline(mask: np.ndarray) -> np.ndarray:
    """(N, 2) in pixels; N is 0 for an empty mask.

    YOLO has one polygon an object, so holes are filled, and parts are joined by seams without area.
    """
    cv2 = extra("cv2", "masks")
    found, _ = cv2.findContours(
        np.ascontiguousarray(mask, np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    joined, *others = [part[:, 0] for part in found if len(part) >= 3] or [np.empty((0, 2))]
    for part in others:
        here = int(np.square(joined - part.mean(0)).sum(1).argmin())
        there = int(np.square(part - joined[here]).sum(1).argmin())
        joined = np.concatenate([joined[: here + 1], part[there:], part[: there + 1], joined[here:]])
    return joined + 0.5  # the middles of the border's pixels
