"""The whole network."""

from dataclasses import dataclass

import torch
from detectron2.modeling.backbone.fpn import FPN, LastLevelP6P7
from torch import Tensor, nn

from vocal.detectors.detectron.centernet2.cascade import Cascade
from vocal.detectors.detectron.centernet2.proposals import Grid, HeatHead, decode
from vocal.detectors.detectron.resnet import PADDING, ResNet, normalised_batch

_CELLS_PER_LEVEL_IN_TRAINING, _CELLS_PER_LEVEL = 4000, 1000


@dataclass(frozen=True)
class FirstStage:
    features: list[Tensor]  # P3 to P7
    logits: Tensor  # (B, L)
    distances: Tensor  # (B, L, 4)
    boxes: list[Tensor]  # each photo's proposals (N, 4), best first
    scores: list[Tensor]  # (N,)


class _TopLevels(LastLevelP6P7):
    """Always in float32: on a CPU, bfloat16 gives a strided convolution of one column wrong gradients."""

    def forward(self, features: Tensor) -> list[Tensor]:
        with torch.autocast(features.device.type, enabled=False):
            return [level.to(features.dtype) for level in super().forward(features.float())]


class CenterNet2(nn.Module):
    """Pictures are (3, H, W) RGB tensors from 0 to 255. Only the backbone and FPN use `backbone_dtype`."""

    def __init__(self, backbone: str, width: int, classes: int, class_bias: bool, masks: bool) -> None:
        super().__init__()
        self.backbone_dtype = torch.float32
        resnet = ResNet(backbone)
        self.backbone = FPN(resnet, list(resnet.output_shape()), 256, top_block=_TopLevels(256, 256, "p5"))
        self.proposal_generator = nn.ModuleDict({"centernet_head": HeatHead()})
        self.roi_heads = Cascade(width, classes, class_bias, masks)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def stored_classifier(self) -> Tensor:
        """(C, D), the class vectors that it was trained with."""
        return self.roi_heads.predictors[0].cls_score.zs_weight[:, :-1].T

    def grid(self, pictures: list[Tensor]) -> Grid:
        height, width = (max(picture.shape[axis] for picture in pictures) for axis in (1, 2))
        return Grid.over(height + -height % PADDING, width + -width % PADDING, self.device)

    def forward(self, pictures: list[Tensor], proposals: int) -> FirstStage:
        batch = normalised_batch(pictures, self.device)
        with torch.autocast(self.device.type, self.backbone_dtype, self.backbone_dtype != torch.float32):
            pyramid = self.backbone(batch.tensor.contiguous(memory_format=torch.channels_last))
        features = [level.float() for level in pyramid.values()]
        logits, distances = self.proposal_generator["centernet_head"](features)
        grid = self.grid(pictures)
        per_level = _CELLS_PER_LEVEL_IN_TRAINING if self.training else _CELLS_PER_LEVEL
        found = [decode(*photo, grid, per_level, proposals) for photo in zip(logits, distances, strict=True)]
        # RoIAlign would otherwise copy each map into this layout, once for every stage.
        features = [level.contiguous() for level in features]
        return FirstStage(features, logits, distances, [boxes for boxes, _ in found], [s for _, s in found])
