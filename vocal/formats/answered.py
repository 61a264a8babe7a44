"""Which detections a user's answers about a photo leave open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor
from torchvision.ops import box_area, box_iou

from vocal.formats.detections import Detection

_SAME_CLASS_IOU = 0.4
PART_SHARE = 0.8  # a box with so much of its area within another of its class is a part of that object
_SHARED_IN_QUESTIONS = 0.5  # of the smaller box

Boxes = list[tuple[str, Sequence[float]]]
SameObject = Callable[[str, str], float]  # as `Detector.same_object_iou`


def as_rivals(one: str, other: str) -> float:
    """A `SameObject` for classes that never overlap."""
    return 0.6


@dataclass
class Answered:
    """What the user has answered about one photo, as class names with boxes."""

    confirmed: Boxes = field(default_factory=list)
    denied: Boxes = field(default_factory=list)
    closed: set[str] = field(default_factory=set)  # classes of which it holds no more objects
    complete: bool = False  # all else in it is background

    def open_among(self, found: Sequence[Detection], same_object: SameObject = as_rivals) -> list[Detection]:
        """The detections that these answers leave undecided."""
        found = [one for one in found if not self.complete and one.name not in self.closed]
        if not found or not (known := self.confirmed + self.denied):
            return found
        ours, theirs = corners([one.box for one in found]), corners([box for _, box in known])
        overlaps, count = box_iou(ours, theirs), len(self.confirmed)
        same = torch.tensor([[one.name == name for name, _ in known] for one in found])
        parts = same & (share_within(ours, theirs) > PART_SHARE)
        taken = ((overlaps > same_object_ious(found, known, same_object)) | parts)[:, :count].any(1)
        decided = taken | ((overlaps > _SAME_CLASS_IOU) & same).any(1)
        return [one for one, done in zip(found, decided.tolist(), strict=True) if not done]

    def worth_asking(self, found: Sequence[Detection]) -> list[Detection]:
        """The undecided ones that lie neither within a confirmed object of any class, nor around one."""
        found = self.open_among(found)
        ours, theirs = corners([one.box for one in found]), corners([box for _, box in self.confirmed])
        shared = share_within(ours, theirs).maximum(share_within(theirs, ours).T)
        nested = (shared > _SHARED_IN_QUESTIONS).any(1).tolist()
        return [one for one, known in zip(found, nested, strict=True) if not known]


def same_object_ious(found: Sequence[Detection], boxes: Boxes, same_object: SameObject) -> Tensor:
    """(N, M), for the classes of each detection and each box."""
    limit = cache(same_object)
    rows = {ours: [limit(ours, name) for name, _ in boxes] for ours in {one.name for one in found}}
    return torch.tensor([rows[one.name] for one in found]).view(len(found), len(boxes))


def corners(boxes: Sequence[Sequence[float]]) -> Tensor:
    """(N, 4)."""
    return torch.tensor(boxes, dtype=torch.float32).view(-1, 4)


def share_within(boxes: Tensor, others: Tensor) -> Tensor:
    """(N, M): how much of the area of each of `boxes` (N, 4) lies within each of `others` (M, 4)."""
    sides = boxes[:, None, 2:].minimum(others[:, 2:]) - boxes[:, None, :2].maximum(others[:, :2])
    return sides.clamp(min=0).prod(2) / box_area(boxes).clamp(min=1e-9)[:, None]
