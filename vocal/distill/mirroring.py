"""Whether training may mirror the photos. It must not where a left turn would become a right one."""

from collections.abc import Sequence

import torch
from PIL import ImageOps
from torchvision.ops import box_iou

from vocal.detector import Detector
from vocal.distill.pool import Labelled
from vocal.formats.answered import corners
from vocal.support.progress import progress

_PHOTOS_A_CLASS, _MOST_PHOTOS, _SAME_IOU, _SWAPPED_SHARE = 4, 32, 0.5, 0.5


def may_mirror(photos: Sequence[Labelled], teacher: Detector) -> bool:
    """False if the teacher mostly takes the mirror images of two classes for each other."""
    names = teacher.names
    if len(names) == 1:
        return True
    counts = torch.stack([photo.sure[:, 4].long().bincount(minlength=len(names)) for photo in photos])
    richest = counts.argsort(dim=0, descending=True, stable=True)[:_PHOTOS_A_CLASS].flatten().tolist()
    taken_for = torch.zeros(len(names), len(names))
    for place in progress(list(dict.fromkeys(richest))[:_MOST_PHOTOS], "Trying mirror images"):
        objects, picture = photos[place].sure, ImageOps.mirror(photos[place].picture())
        if found := teacher.detect(picture):
            boxes = corners([one.box for one in found]) / torch.tensor(picture.size * 2)
            unmirrored = torch.column_stack([1 - boxes[:, 2], boxes[:, 1], 1 - boxes[:, 0], boxes[:, 3]])
            overlaps, nearest = box_iou(objects[:, :4], unmirrored).max(1)
            for row, index in zip(objects[overlaps > _SAME_IOU], nearest[overlaps > _SAME_IOU], strict=True):
                taken_for[int(row[4]), names.index(found[index].name)] += 1
    swapped = (taken_for > _SWAPPED_SHARE * taken_for.sum(1, keepdim=True)).fill_diagonal_(False)
    return not (swapped & swapped.T).any()
