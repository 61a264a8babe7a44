"""Losses of the second stage, from boxes or from image labels."""

import torch
from detectron2.structures import Boxes
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot
from torchvision.ops import box_area

from vocal.detectors.detectron.centernet2.cascade import STAGES, Cascade
from vocal.detectors.detectron.matching import Matched, match, regression_loss, sample
from vocal.detectors.detectron.photos import BoxedPhoto
from vocal.detectors.detectron.views import clipped

_MATCH_IOUS = (0.6, 0.7, 0.8)
_IMAGE_LABEL_WEIGHT = 0.1


def federated_classes(labels: Tensor, frequencies: Tensor, count: int) -> Tensor:
    """The classes that the loss covers: those in `labels`, topped up by a draw. Background takes a place.

    LVIS does not label every class in every photo, so most classes must not count as absent.
    """
    present = labels.unique()
    classes = present[present >= 0]
    chances = frequencies.index_fill(0, classes, 0)
    wanted = min(count - len(present), int(chances.count_nonzero()))
    return torch.cat([classes, chances.multinomial(wanted)]) if wanted > 0 else classes


def box_losses(
    cascade: Cascade,
    features: list[Tensor],
    proposals: list[Tensor],
    photos: list[BoxedPhoto],
    regions_per_photo: int,
    federated_count: int,
) -> dict[str, Tensor]:
    sizes = [(photo.pixels.shape[1], photo.pixels.shape[2]) for photo in photos]
    regions = [
        sample(*pair, _MATCH_IOUS[0], regions_per_photo) for pair in zip(proposals, photos, strict=True)
    ]
    losses = {"mask": _mask_loss(cascade, features, regions, photos)} if cascade.mask_head is not None else {}
    for stage, predictor in enumerate(cascade.predictors):
        output = cascade.run_stage(stage, features, [matched.boxes for matched in regions], sizes)
        labels = torch.cat([matched.classes for matched in regions])
        classes = federated_classes(labels, predictor.freq_weight, federated_count)
        logits = predictor.cls_score(output.embeddings, predictor.cls_score.zs_weight[:, classes])
        wrong = binary_cross_entropy_with_logits(
            logits, (labels[:, None] == classes).float(), reduction="sum"
        )
        losses[f"cls_stage{stage}"] = wrong / max(1, len(labels))
        losses[f"box_reg_stage{stage}"] = regression_loss(predictor.coder, output.deltas, regions, photos)
        if stage + 1 < STAGES:
            pairs = zip(map(_not_empty, output.refined), photos, strict=True)
            regions = [match(*pair, _MATCH_IOUS[stage + 1]) for pair in pairs]
    return losses


def image_label_losses(
    cascade: Cascade,
    features: list[Tensor],
    proposals: list[Tensor],
    sizes: list[tuple[int, int]],
    labels: list[list[int]],
) -> dict[str, Tensor]:
    """Detic's max-size loss: a picture's largest region should be each of its labels."""
    boxes, losses = list(map(clipped, proposals, sizes)), {}
    for stage, predictor in enumerate(cascade.predictors):
        output = cascade.run_stage(stage, features, boxes, sizes)
        total = output.embeddings.sum() * 0  # stays in the graph even if no picture has a region
        by_picture = output.embeddings.split([len(rows) for rows in boxes])
        for rows, embeddings, classes in zip(boxes, by_picture, labels, strict=True):
            if len(rows):
                # Detic never chooses the last region, which in some of its models is the whole picture.
                logits = predictor.cls_score(embeddings[box_area(rows[: max(1, len(rows) - 1)]).argmax()])
                # The loss is linear in the target, so this is the mean over the labels.
                target = one_hot(torch.tensor(classes), len(logits)).to(logits).mean(0)
                total = total + binary_cross_entropy_with_logits(logits, target, reduction="sum")
        losses[f"image_stage{stage}"] = _IMAGE_LABEL_WEIGHT * total / len(labels)
        boxes = list(map(_not_empty, output.refined))
    return losses


def _not_empty(boxes: Tensor) -> Tensor:
    return boxes[Boxes(boxes).nonempty()]


def _mask_loss(
    cascade: Cascade, features: list[Tensor], regions: list[Matched], photos: list[BoxedPhoto]
) -> Tensor:
    chosen = []
    for matched, photo in zip(regions, photos, strict=True):
        foreground = matched[matched.foreground]
        chosen.append(foreground[photo.outlined[foreground.objects]])
    logits = cascade.mask_logits(features, [matched.boxes for matched in chosen])
    if not len(logits):
        return logits.sum()
    wanted = [
        photo.masks[matched.objects].crop_and_resize(matched.boxes, logits.shape[-1])
        for matched, photo in zip(chosen, photos, strict=True)
        if len(matched.boxes)
    ]
    return binary_cross_entropy_with_logits(logits, torch.cat(wanted).to(logits))
