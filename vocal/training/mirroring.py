"""Whether training may mirror the photos. It must not where a left turn would become a right one."""

import re
from collections.abc import Sequence

import torch
from PIL import ImageOps
from torchvision.ops import box_iou

from vocal.classes import name_key
from vocal.detector import Detector
from vocal.formats.answered import corners
from vocal.support.progress import progress
from vocal.training.labels import Labelled

_PHOTOS_A_CLASS, _MOST_PHOTOS, _SAME_IOU, _SWAPPED_SHARE = 3, 16, 0.5, 0.5
_FEWEST_PHOTOS = 4
_SIDED = re.compile(r"\b(left|right|east|west|(anti|counter)?clockwise|mirrored|[bdpq])\b")


def may_mirror(photos: Sequence[Labelled], teacher: Detector) -> bool:
    """False if a name has a side, or the teacher mostly takes two classes' mirror images for each other."""
    names = teacher.names
    if any(_SIDED.search(name_key(name)) for name in names):
        return False
    if len(names) == 1:
        return True
    counts = torch.stack([photo.boxes.objects.classes.bincount(minlength=len(names)) for photo in photos])
    richest = counts.argsort(dim=0, descending=True, stable=True)[:_PHOTOS_A_CLASS].flatten().tolist()
    taken_for = torch.zeros(len(names), len(names))
    most = max(_FEWEST_PHOTOS, _MOST_PHOTOS // teacher.tiles**2)
    for place in progress(list(dict.fromkeys(richest))[:most], "Trying mirror images"):
        objects, picture = photos[place].boxes.objects, ImageOps.mirror(photos[place].picture())
        if found := teacher.detect(picture):
            boxes = corners([one.box for one in found])
            boxes[:, [0, 2]] = picture.width - boxes[:, [2, 0]]
            overlaps, nearest = box_iou(objects.corners, boxes).max(1)
            for class_id, index in zip(
                *(one[overlaps > _SAME_IOU] for one in (objects.classes, nearest)), strict=True
            ):
                taken_for[class_id, names.index(found[index].name)] += 1
    swapped = (taken_for > _SWAPPED_SHARE * taken_for.sum(1, keepdim=True)).fill_diagonal_(False)
    return not (swapped & swapped.T).any()
