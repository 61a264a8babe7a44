"""Where `frozen`'s boxes come from: DETR, the box head and templates, all from one pass of DETR."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import islice

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_iou

from vocal.bank.bank import Template
from vocal.detectors.detr import box_head, templates
from vocal.detectors.detr.box_head import BoxHead
from vocal.detectors.detr.network import SHORTER_SIDE, Detr
from vocal.detectors.kinds import proposal_source
from vocal.encoders.cached import cached_tensor
from vocal.formats.photos import photo_digest
from vocal.params import RegionParams
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime

_SURE, _SAME_OBJECT_IOU, _SAME_BOX_IOU = 0.5, 0.5, 0.7
_EXAMPLES_TRIED, _EXAMPLES_MERGED = 5, 20
_EXTRA_BOXES = 200
_EXTRA_POWER = 8  # from the head's expected fit to an objectness on DETR's scale


class Pass:
    """One photo's pass through DETR, which is run when it is first needed."""

    def __init__(self, photo: Image.Image, detr: Detr) -> None:
        self.photo, self.view = photo, cache(lambda: detr.view(photo))


class Proposer:
    """Boxes are (x1, y1, x2, y2) in the photo's pixels."""

    def __init__(self, params: RegionParams, runtime: Runtime, head: BoxHead | None = None) -> None:
        self._detr, self._params = Detr(params, runtime), params
        self._key = digest(self._detr.key, code_digest(box_head.__file__, templates.__file__))
        self._extras = self._extra_source(head or BoxHead.load(box_head.SHIPPED), runtime)

    def _extra_source(self, head: BoxHead, runtime: Runtime) -> Callable[[Pass, int], Tensor] | None:
        """What gives so many boxes (N, 5) of a photo."""
        if path := self._params.centernet2:
            propose = proposal_source(path, self._params.image_size or SHORTER_SIDE, runtime)
            return lambda run, count: propose(run.photo, count)
        if head.network != self._detr.weights:
            return None
        head.to(runtime.device)
        return lambda run, count: head.propose(run.view(), count)

    def start(self, photo: Image.Image) -> Pass:
        return Pass(photo, self._detr)

    def detr_boxes(self, run: Pass) -> tuple[Tensor, Tensor]:
        """Boxes (N, 4), and the probability (N,) that each is an object."""
        return _in_pixels(run.view().queries, run.photo)

    def cached_boxes(self, run: Pass) -> tuple[Tensor, Tensor]:
        """The same for the photos of fits and trainings, which are repeated."""
        key = digest(self._detr.key, photo_digest(run.photo))
        return _in_pixels(cached_tensor(key, lambda: run.view().queries), run.photo)

    def extra_boxes(self, run: Pass) -> tuple[Tensor, Tensor]:
        """The same, from the box head or a `centernet2` checkpoint, for what DETR has left out."""
        boxes, objectness = self.detr_boxes(run)
        count = _EXTRA_BOXES if self._params.extra_boxes is None else self._params.extra_boxes
        if not count or not self._extras:
            return boxes[:0], objectness[:0]
        extra, fit = _in_pixels(self._extras(run, count + len(boxes)), run.photo)
        repeated = box_iou(extra, boxes) >= torch.where(objectness >= _SURE, _SAME_OBJECT_IOU, _SAME_BOX_IOU)
        new = (~repeated.any(1)).nonzero()[:count, 0]
        return extra[new], fit[new] ** _EXTRA_POWER

    def template(self, examples: Iterable[tuple[Image.Image, Tensor]]) -> Template | None:
        """For one class, from photos and a box (4,) in each. None if DETR finds a third of the first few."""
        if not self._params.templates:
            return None
        votes: list[bool] = []
        parts = []
        for photo, box in islice(examples, _EXAMPLES_MERGED):
            run = self.start(photo)
            if len(votes) < _EXAMPLES_TRIED:
                boxes, objectness = self.cached_boxes(run)
                votes.append(bool((box_iou(box[None], boxes[objectness >= _SURE]) >= _SAME_OBJECT_IOU).any()))
                if 3 * sum(votes) >= _EXAMPLES_TRIED:
                    return None
            parts.append(self._example(run, box))
        return templates.merged(parts, self._detr.identity) if 3 * sum(votes) < len(votes) else None

    def windows(self, run: Pass, wanted: Mapping[int, Template]) -> Tensor:
        """(N, 6): the box, the score, and the key of the template that it is for."""
        rows = [torch.empty(0, 6)]
        for column, template in wanted.items():
            if template.network != self._detr.identity:
                raise VocalError(
                    "the bank's templates were made with other `regions` settings; build it again"
                )
            boxes, scores = _in_pixels(templates.find_windows(run.view(), template), run.photo)
            rows.append(torch.column_stack([boxes, scores, torch.full_like(scores, column)]))
        return torch.cat(rows)

    def _example(self, run: Pass, box: Tensor) -> tuple[Tensor, Tensor]:
        share = box / torch.tensor(run.photo.size * 2)
        key = digest(self._key, share.tolist(), photo_digest(run.photo))
        pattern = cached_tensor(key, lambda: templates.pattern_of(run.view(), share))
        return pattern, (share[2:] - share[:2]) * torch.tensor(self._detr.size_of(run.photo))


def _in_pixels(found: Tensor, photo: Image.Image) -> tuple[Tensor, Tensor]:
    found = found.cpu()
    return found[:, :4] * torch.tensor(photo.size * 2), found[:, 4]
