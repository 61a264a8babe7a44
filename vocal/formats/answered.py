"""Which detections a user's answers about a photo leave open."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torchvision.ops import box_iou

from vocal.formats.detections import Detection

_SAME_CLASS_IOU, _OTHER_CLASS_IOU = 0.4, 0.6

Boxes = list[tuple[str, Sequence[float]]]


@dataclass
class Answered:
    """What the user has answered about one photo, as class names with boxes."""

    confirmed: Boxes = field(default_factory=list)
    denied: Boxes = field(default_factory=list)
    closed: set[str] = field(default_factory=set)  # classes of which it holds no more objects
    complete: bool = False  # all else in it is background

    def open_among(self, found: Sequence[Detection]) -> list[Detection]:
        """The detections that these answers leave undecided."""
        found = [one for one in found if not self.complete and one.name not in self.closed]
        if not found or not (known := self.confirmed + self.denied):
            return found
        overlaps = box_iou(torch.tensor([one.box for one in found]), torch.tensor([box for _, box in known]))
        same = torch.tensor([[one.name == name for name, _ in known] for one in found])
        taken = (overlaps[:, : len(self.confirmed)] > _OTHER_CLASS_IOU).any(1)
        decided = taken | ((overlaps > _SAME_CLASS_IOU) & same).any(1)
        return [one for one, done in zip(found, decided.tolist(), strict=True) if not done]
