"""A `centernet2` checkpoint's first stage, as a source of boxes for `frozen`."""

from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import nms

from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
from vocal.detectors.detectron.views import fitted
from vocal.support.runtime import Runtime, backbone_dtype

_CANDIDATES, _NMS_IOU = 2000, 0.5  # its own proposals overlap far more, for a cascade to refine


class CenterNet2Source:
    def __init__(self, path: Path, image_size: int, runtime: Runtime) -> None:
        self._model, self._side = Checkpoint.load(path).model.to(runtime.device), image_size
        self._model.backbone_dtype = backbone_dtype(runtime.precision, runtime.device)

    @torch.no_grad()
    def propose(self, photo: Image.Image, count: int) -> Tensor:
        """(N, 5), best first: corners in [0, 1], then the score."""
        view = fitted(photo, self._side)
        first = self._model([view.pixels], _CANDIDATES)
        boxes, scores = first.boxes[0], first.scores[0]
        boxes = (boxes / boxes.new_tensor(view.size[::-1] * 2)).clamp(0, 1)
        return torch.column_stack([boxes, scores])[nms(boxes, scores, _NMS_IOU)[:count]]
