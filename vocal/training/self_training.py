"""Self-training: in a partly boxed photo, what both the bank and the young network find is an object.

The bank's boxes alone would teach the network its mistakes, which it could then not outvote.
"""

import time
from collections.abc import Sequence

from torch.nn.functional import pad
from torchvision.ops import box_iou

from vocal.detector import Detector
from vocal.detectors.predictor import Found
from vocal.formats.detections import Detection
from vocal.support.progress import progress
from vocal.training.teacher import Searched, Teacher
from vocal.training.validation import as_found

FIRST_SHARE = 0.4  # of the steps, before those objects are added
_SAME_IOU, _LEAST_SCORE, _LEAST_MEAN = 0.5, 0.3, 0.45


def with_agreed(
    photos: Sequence[Searched], teacher: Teacher, network: Detector, deadline: float
) -> list[Searched]:
    """Those that are not reached by the `deadline` stay as they are."""
    result = []
    for photo in progress(photos, "Labelling again"):
        if (missed := teacher.missed_in(photo)) and time.monotonic() < deadline:
            own = next(network.detect_many(photo.source.pictures(), _LEAST_SCORE, cache=False))
            photo = photo._replace(agreed=agreed(missed, own, teacher.names))
        result.append(photo)
    return result


def agreed(banks: Sequence[Detection], own: Sequence[Detection], names: list[str]) -> list[Detection]:
    """The mean of each pair with one class and one place, if it is sure enough."""
    theirs, ours = as_found(banks, names), as_found(own, names)
    same = (box_iou(theirs.boxes, ours.boxes) > _SAME_IOU) & (theirs.classes[:, None] == ours.classes)
    best, rows = pad(same * ours.scores, (0, 1)).max(1)
    scores = (theirs.scores + best) / 2
    kept = (best > 0) & (scores > _LEAST_MEAN)
    boxes = theirs.boxes[kept].lerp(ours.boxes[rows[kept]], (best / (2 * scores))[kept, None])
    return Found(boxes, scores[kept], theirs.classes[kept]).named(names)
