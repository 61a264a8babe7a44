"""`centernet2` as a `Model`."""

from collections.abc import Sequence

import numpy as np
import torch
from detectron2.layers import paste_masks_in_image
from pycocotools import mask as run_lengths
from torch import Tensor

from vocal.bank.bank import Classifier
from vocal.detectors.detectron.centernet2.cascade import STAGES
from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
from vocal.detectors.detectron.centernet2.model import CenterNet2
from vocal.detectors.detectron.model import placed_for_inference
from vocal.detectors.detectron.views import fitted, rescaled
from vocal.detectors.model import Head, Instances, Model, SearchPlan
from vocal.formats.lazy_photo import Photo
from vocal.params import CenterNet2Params
from vocal.support.runtime import Runtime

SCORE_FLOOR = 0.02
_MASKS_PER_BATCH = 32


class CascadeRegions:
    """A picture (3, H, W) through all stages. `size` is the (height, width) to report boxes and masks in."""

    @torch.no_grad()
    def __init__(self, model: CenterNet2, picture: Tensor, proposals: int, size: tuple[int, int]) -> None:
        first, input_size = model([picture], proposals), (picture.shape[1], picture.shape[2])
        self._cascade, self._features, self._objectness = model.roi_heads, first.features, first.scores[0]
        self._size, self._embeddings, boxes = size, [], first.boxes
        for stage in range(STAGES):
            output = self._cascade.run_stage(stage, first.features, boxes, [input_size])
            self._embeddings.append(output.embeddings)
            boxes = output.refined
        self._input_boxes = boxes[0]
        self.boxes = rescaled(boxes[0], input_size, size)
        self._masks: dict[int, str] = {}  # class-agnostic, so every class and classifier shares them

    @torch.no_grad()
    def scores(self, classifier: Tensor) -> Tensor:
        stages = zip(self._cascade.predictors, self._embeddings, strict=True)
        mean = torch.stack([p.cls_score(rows, classifier).sigmoid() for p, rows in stages]).mean(0)
        return (mean * self._objectness[:, None]).sqrt()

    @torch.no_grad()
    def mask_probabilities(self, rows: list[int]) -> Tensor:
        """(R, 28, 28), within each box."""
        return self._cascade.mask_logits(self._features, [self._input_boxes[rows]]).sigmoid()

    def masks(self, rows: Tensor) -> list[str]:
        new = sorted(set(rows.tolist()) - self._masks.keys())
        for start in range(0, len(new), _MASKS_PER_BATCH):
            batch = new[start : start + _MASKS_PER_BATCH]
            pasted = paste_masks_in_image(self.mask_probabilities(batch), self.boxes[batch], self._size)
            encoded = run_lengths.encode(np.asfortranarray(pasted.permute(1, 2, 0).cpu().numpy(), np.uint8))
            self._masks |= {row: mask["counts"].decode() for row, mask in zip(batch, encoded, strict=True)}
        return [self._masks[row] for row in rows.tolist()]


class CenterNet2Model(Model[CascadeRegions]):
    def __init__(self, checkpoint: Checkpoint, params: CenterNet2Params, runtime: Runtime) -> None:
        self._network, self._params, stored = checkpoint.model, params, checkpoint.model.stored_classifier
        self.info = placed_for_inference(
            checkpoint.model,
            checkpoint.encoder,
            runtime,
            score_floor=SCORE_FLOOR,
            has_masks=checkpoint.model.roi_heads.mask_head is not None,
            released_classifier=Classifier(stored, torch.zeros_like(stored)) if checkpoint.released else None,
        )

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[CascadeRegions]:
        side, count = self._params.test_size, self._params.test_proposals
        return [
            CascadeRegions(self._network, fitted(p.image, side).pixels, count, p.size[::-1]) for p in photos
        ]

    def predict(self, features: CascadeRegions, head: Head, photo: Photo) -> Instances:
        return Instances(features.boxes, features.scores(head.weights.weights.T), masks=features.masks)
