"""The second stage: three box heads in a row, each scoring against the frozen classifier, and masks."""

from dataclasses import dataclass

import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.roi_heads import FastRCNNConvFCHead, MaskRCNNConvUpsampleHead
from detectron2.structures import Boxes
from fvcore.nn.weight_init import c2_xavier_fill
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from vocal.detectors.detectron.views import clipped

STAGES = 3
_SCALES = (1 / 8, 1 / 16, 1 / 32)
_HIDDEN = 1024
_TEMPERATURE = 50


class ClassScore(nn.Module):
    zs_weight: Tensor  # (D, C + 1): the training classes, then zeros for the background

    def __init__(self, width: int, classes: int, class_bias: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(_HIDDEN, width)
        self.cls_bias = nn.Parameter(torch.full((1,), -2.0)) if class_bias else None
        self.register_buffer("zs_weight", torch.zeros(width, classes + 1))

    def forward(self, embeddings: Tensor, columns: Tensor | None = None) -> Tensor:
        """Unit vectors (R, D) -> logits against `columns` (D, K), or against `zs_weight`."""
        logits = _TEMPERATURE * embeddings @ (self.zs_weight if columns is None else columns)
        return logits if self.cls_bias is None else logits + self.cls_bias


class Predictor(nn.Module):
    freq_weight: Tensor  # (C,), in proportion to which the federated loss draws negative classes

    def __init__(self, stage: int, width: int, classes: int, class_bias: bool) -> None:
        super().__init__()
        self.register_buffer("freq_weight", torch.zeros(classes))
        self.cls_score = ClassScore(width, classes, class_bias)
        hidden, output = nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, 4)
        c2_xavier_fill(hidden)
        nn.init.normal_(output.weight, std=0.001)
        nn.init.zeros_(output.bias)
        self.bbox_pred = nn.Sequential(hidden, nn.ReLU(), output)
        self.coder = Box2BoxTransform(tuple((stage + 1) * weight for weight in (10, 10, 5, 5)))


@dataclass(frozen=True)
class StageOutput:
    """For the R regions of a whole batch."""

    embeddings: Tensor  # (R, D), of unit length
    deltas: Tensor  # (R, 4)
    refined: list[Tensor]  # each photo's moved boxes, clipped to it and without gradient


class Cascade(nn.Module):
    def __init__(self, width: int, classes: int, class_bias: bool, masks: bool) -> None:
        super().__init__()
        self.box_pooler, self.mask_pooler = (ROIPooler(side, _SCALES, 0, "ROIAlignV2") for side in (7, 14))
        self.box_head = nn.ModuleList(
            FastRCNNConvFCHead(ShapeSpec(256, 7, 7), conv_dims=[], fc_dims=[_HIDDEN] * 2)
            for _ in range(STAGES)
        )
        self.predictors = [Predictor(stage, width, classes, class_bias) for stage in range(STAGES)]
        self.box_predictor = nn.ModuleList(self.predictors)
        self.mask_head = (
            MaskRCNNConvUpsampleHead(ShapeSpec(256, 14, 14), num_classes=1, conv_dims=[256] * 5)
            if masks
            else None
        )

    def install(self, weights: Tensor, frequencies: Tensor) -> None:
        """Set the training vocabulary, of any size: class vectors (C, D), and weights (C,) as negatives."""
        for predictor in self.predictors:
            device = predictor.freq_weight.device
            predictor.cls_score.zs_weight = pad(normalize(weights, dim=1).T, (0, 1)).to(device)
            predictor.freq_weight = frequencies.to(device, copy=True)

    def run_stage(
        self, stage: int, features: list[Tensor], boxes: list[Tensor], sizes: list[tuple[int, int]]
    ) -> StageOutput:
        """`boxes` and (height, width) `sizes` have one entry a photo."""
        pooled = self.box_pooler(features[: len(_SCALES)], [Boxes(rows) for rows in boxes])
        if pooled.requires_grad:  # the stages' losses add up, and the backbone should feel their mean
            pooled.register_hook(lambda gradient: gradient / STAGES)
        hidden, predictor = self.box_head[stage](pooled), self.predictors[stage]
        deltas = predictor.bbox_pred(hidden)
        moved = predictor.coder.apply_deltas(deltas.detach(), torch.cat(boxes))
        refined = map(clipped, moved.split([len(rows) for rows in boxes]), sizes)
        return StageOutput(normalize(predictor.cls_score.linear(hidden), dim=1), deltas, list(refined))

    def mask_logits(self, features: list[Tensor], boxes: list[Tensor]) -> Tensor:
        """(R, 28, 28)"""
        assert self.mask_head is not None
        pooled = self.mask_pooler(features[: len(_SCALES)], list(map(Boxes, boxes)))
        return self.mask_head.layers(pooled)[:, 0]
