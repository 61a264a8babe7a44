"""The `large` detector: the mean of a trained network's detections and a bank's, whose mistakes differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad
from torchvision.ops import box_iou

from vocal.detectors.model import Head, Instances
from vocal.detectors.predictor import Extracted, Found, Predictor
from vocal.detectors.selection import select
from vocal.detectors.trained.file import TrainedDetector
from vocal.detectors.trained.graph import head_of, traceably_selected
from vocal.detectors.trained.model import TrainedModel
from vocal.formats.lazy_photo import Photo

FLOOR, MOST_BOXES = 0.002, 2000  # of a member
_SAME_IOU, _RIVAL_CREDIT = 0.5, 0.8
_SLACK = 0.1  # in IoU: two members frame an object less alike than one does


def averaged(banks: Found, own: Found, trained: TrainedDetector) -> Found:
    """Each box of either member, as the mean of both members' best on it. A member without one gives 0.

    One that takes the object for another class still attests to it, or a disputed object would be lost.
    """
    ceilings, head = torch.cat([banks.scores, own.scores]), _head(trained)
    anchors, classes = torch.cat([banks.boxes, own.boxes]), torch.cat([banks.classes, own.classes])
    share, boxes = torch.tensor(trained.score_shares)[classes], 1e-9 * anchors
    scores, weights = torch.zeros_like(share), torch.full_like(boxes, 1e-9)
    for member, part, box_part in (
        (banks, share, trained.box_share),
        (own, 1 - share, 1 - trained.box_share),
    ):
        overlaps, alike = box_iou(anchors, member.boxes), classes[:, None] == member.classes
        best, rows = pad(((overlaps > _SAME_IOU) & alike) * member.scores, (0, 1)).max(1)
        disputed = overlaps > head.same_object_iou(classes, member.classes) - _SLACK
        attested = _RIVAL_CREDIT * pad(disputed * member.scores, (0, 1)).amax(1).minimum(ceilings)
        weight = (box_part * best)[:, None]
        scores, weights = scores + part * best.maximum(attested), weights + weight
        boxes = boxes + weight * pad(member.boxes, (0, 0, 0, 1))[rows]
    return Found(boxes / weights, scores, classes)


def selected(
    banks: Found, own: Found, trained: TrainedDetector, threshold: float, all_labels: bool = False
) -> Found:
    found = averaged(banks, own, trained)
    scores = one_hot(found.classes, len(trained.names)) * found.scores[:, None]
    instances = Instances(found.boxes, scores, found.classes)
    rows, classes, kept = select(instances, _head(trained), threshold, max(1, len(scores)), all_labels)
    return Found(found.boxes[rows], kept, classes)


def _head(trained: TrainedDetector) -> Head:
    """Each member has lowered its own nested boxes."""
    return replace(head_of(trained), nms_iou=_SAME_IOU, nesting=None)


@dataclass(frozen=True)
class _Both(Extracted):
    banks: Extracted


class AveragePredictor(Predictor):
    def __init__(self, model: TrainedModel, trained: TrainedDetector, bank: Predictor) -> None:
        super().__init__(model, trained, split_long=False)
        self._trained, self._other = trained, bank
        self.head = replace(self.head, traceable=bank.head.traceable and partial(self._graph, self.head))

    @property
    def key(self) -> tuple[str, ...]:
        return *super().key, *self._other.key

    def extract(
        self, photos: Iterable[Photo], cache: bool = True, appearance: bool = False
    ) -> Iterator[Extracted]:
        for banks in self._other.extract(photos, cache):
            yield _Both(banks.photo, next(super().extract([banks.photo], cache)).parts, banks)

    def select(
        self,
        extracted: Extracted,
        threshold: float,
        all_labels: bool,
        limit: int | None = None,
        masks: bool = False,
    ) -> Found:
        assert isinstance(extracted, _Both)
        banks = self._other.select(extracted.banks, FLOOR, all_labels, MOST_BOXES)
        own = super().select(extracted, FLOOR, all_labels, MOST_BOXES)
        return selected(banks, own, self._trained, threshold, all_labels)

    def _graph(self, own: Head, size: tuple[int, int]) -> nn.Module:
        assert own.traceable and self._other.head.traceable
        return _AverageGraph(self._other.head.traceable(size), own.traceable(size), self._trained)


class _AverageGraph(nn.Module):
    def __init__(self, bank: nn.Module, own: nn.Module, trained: TrainedDetector) -> None:
        super().__init__()
        self.members, self._trained, self._head = nn.ModuleList([bank, own]), trained, _head(trained)
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        banks, own = (Found(*member(image)) for member in self.members)
        found = averaged(banks, own, self._trained)
        return traceably_selected(found.boxes, found.scores, found.classes, image, self._head)
