"""A student as a `Model`. Its bank holds the whole network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from vocal.bank.bank import Bank, Classifier, InputWeights
from vocal.bank.overlaps import Overlaps
from vocal.detectors.model import Extract, Head, Instances, Model, ModelInfo, Nesting, SearchPlan
from vocal.detectors.selection import traceable_select
from vocal.detectors.student.network import StudentNetwork, resized
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.support.cache import code_digest
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime

_IDENTITY = "of a student from `vocal distill`"
_LEAST_SCORE = 0.02
_HEAD = Head(None, SearchPlan(False), nms_iou=0.45, object_iou=0.6, nesting=Nesting(inner=0.5, outer=0.6))


def student_bank(
    network: StudentNetwork, names: list[str], side: int, usual_photo: tuple[int, int], overlaps: Overlaps
) -> Bank:
    """`side` is what a photo's longer side is resized to."""
    nothing = torch.zeros(len(names), 0)
    return Bank(
        _IDENTITY,
        names,
        {"multimodal": Classifier(nothing, nothing)},
        [InputWeights(text=[], examples=[]) for _ in names],
        0.0,
        [None] * len(names),
        usual_photo=usual_photo,
        overlaps=overlaps,
        settings={"side": side},
        student={name: part.detach().cpu().contiguous() for name, part in network.state_dict().items()},
    )


def _refuse(*_: object) -> NoReturn:
    raise VocalError(
        "a student from `vocal distill` cannot take new classes, examples or negatives; "
        "add them to the bank that taught it, and distill again"
    )


class StudentGraph(nn.Module):
    """From a photo's bytes (H, W, 3), as a function that `torch.export` can trace."""

    def __init__(self, bank: Bank) -> None:
        super().__init__()
        self.network, self._side = StudentNetwork(len(bank.names), pretrained=False), bank.settings["side"]
        self._head = _HEAD.with_rules_of(bank)
        self.network.load_state_dict(bank.student)
        self.eval().requires_grad_(False)

    def cells(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes (N, 4) in the photo's pixels, and the scores (N, C), of the likely cells."""
        pixels = resized(image, self._side)
        logits, boxes = (part[0] for part in self.network(pixels))
        size, own = (
            torch.stack([torch.scalar_tensor(side, dtype=torch.float32) for side in sides])
            .repeat(2)
            .to(boxes)
            for sides in ((image.shape[1], image.shape[0]), (pixels.shape[3], pixels.shape[2]))
        )
        scores = logits.sigmoid()
        likely = scores.amax(1) > _LEAST_SCORE
        return (boxes[likely] / own).clamp(0.0, 1.0) * size, scores[likely]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (N, 4), scores (N,) and classes (N,), best first, as `select` gives them."""
        boxes, by_class = self.cells(image)
        scores, labels = by_class.max(1)
        longer = torch.scalar_tensor(torch.sym_max(image.shape[0], image.shape[1]), dtype=torch.float32)
        best, scores = traceable_select(boxes / longer, scores, labels, self._head)
        return boxes[best], scores, labels[best]


class StudentModel(Model[tuple[Tensor, Tensor]]):
    """Its network is quicker than the cache, so nothing is cached."""

    def __init__(self, bank: Bank, runtime: Runtime) -> None:
        self._graph = StudentGraph(bank).to(runtime.device)
        self.info = ModelInfo(runtime, _IDENTITY, _refuse, lambda: code_digest(__file__))

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[tuple[Tensor, Tensor]]:
        images = (torch.from_numpy(np.array(photo.image)).to(self.info.runtime.device) for photo in photos)
        return [(boxes.cpu(), scores.cpu()) for boxes, scores in map(self._graph.cells, images)]

    def predict(self, features: tuple[Tensor, Tensor], head: Head, photo: Photo) -> Instances:
        boxes, scores = features
        return Instances(boxes, scores, scores.argmax(1))

    def fit(self, given: Given, base: Bank | None, extract: Extract) -> Bank:
        _refuse()

    def prepare(self, bank: Bank) -> Head:
        return replace(_HEAD, traceable=lambda _: StudentGraph(bank))
