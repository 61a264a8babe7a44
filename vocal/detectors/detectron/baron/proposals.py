"""The region proposal network, at stride 16."""

import torch
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.proposal_generator import RPN, StandardRPNHead
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from torch import Tensor, nn
from torchvision.ops import box_iou

from vocal.detectors.detectron.photos import BoxedPhoto

STRIDE = 16
_BACKGROUND_IOU, _OBJECT_IOU = 0.3, 0.7
_CANDIDATES_PER_PROPOSAL = 6  # before NMS


class Proposer(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        sizes, ratios = [32, 64, 128, 256, 512], [0.5, 1.0, 2.0]
        self.rpn = RPN(
            in_features=["c4"],
            head=StandardRPNHead(in_channels=channels, num_anchors=len(sizes) * len(ratios)),
            anchor_generator=DefaultAnchorGenerator(
                sizes=sizes, aspect_ratios=ratios, strides=[STRIDE], offset=0
            ),
            anchor_matcher=Matcher(
                [_BACKGROUND_IOU, _OBJECT_IOU], [0, -1, 1], allow_low_quality_matches=True
            ),
            box2box_transform=Box2BoxTransform((1, 1, 1, 1)),
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_topk=(0, 0),  # set by each call
            post_nms_topk=(0, 0),
        )

    def forward(
        self,
        features: Tensor,
        sizes: list[tuple[int, int]],
        count: int,
        photos: list[BoxedPhoto] | None = None,
    ) -> tuple[list[Tensor], list[Tensor], dict[str, Tensor]]:
        """Each picture's boxes (N, 4) and objectness (N,), best first; and the losses, given `photos`."""
        rpn, anchors = self.rpn, self.rpn.anchor_generator([features])
        (logits,), (deltas,) = rpn.rpn_head([features])
        logits = logits.permute(0, 2, 3, 1).flatten(1)
        deltas = deltas.permute(0, 2, 3, 1).reshape(len(features), -1, 4)
        rpn.pre_nms_topk[rpn.training] = _CANDIDATES_PER_PROPOSAL * count
        rpn.post_nms_topk[rpn.training] = count
        found = rpn.predict_proposals(anchors, [logits], [deltas], sizes)
        losses = {}
        if photos is not None:
            truth = [
                Instances(size, gt_boxes=Boxes(photo.boxes))
                for size, photo in zip(sizes, photos, strict=True)
            ]
            labels, targets = rpn.label_and_sample_anchors(anchors, truth)
            for label, photo in zip(labels, photos, strict=True):
                on_ignored = (box_iou(anchors[0].tensor, photo.ignored) >= _BACKGROUND_IOU).any(1)
                label[on_ignored & (label == 0)] = -1
            with EventStorage():  # detectron2 logs its counts there
                losses = rpn.losses(anchors, [logits], labels, [deltas], targets)
        return (
            [p.proposal_boxes.tensor for p in found],
            [torch.sigmoid(p.objectness_logits) for p in found],
            losses,
        )
