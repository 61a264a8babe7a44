"""The crop heads correct the scores and the sides of a photo's best boxes."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

from vocal.bank.heads import CropHeads
from vocal.detectors.fewshot.crop_features import parts_of
from vocal.detectors.fewshot.inference.by_class import class_max, places
from vocal.detectors.fewshot.inference.context import towards_alike
from vocal.detectors.fewshot.inference.rescoring import Scored, within
from vocal.detectors.fewshot.inference.weights import ramp
from vocal.detectors.fewshot.settings import CropSettings, Settings

ReadCrops = Callable[[Tensor], Tensor]  # boxes (N, 4) in the photo's pixels -> their features (N, F)

_LAST_CROPS, _LARGEST_MOVE = 8, 0.5


def refined(
    found: Scored, heads: CropHeads, proposed: Tensor, read: ReadCrops, size: Tensor, settings: Settings
) -> Scored:
    """One crop serves all the boxes on an object, of whatever class.

    `proposed` (B,) is as in `DenseHeads`, and `size` (2,) is the photo's.
    """
    (boxes, logits, classes), crops, has_head = found, settings.crops, heads.crop_usual > 0
    cropped = _worth_a_crop(boxes, logits.where(has_head[classes], -torch.inf), has_head.sum(), crops)
    # Moves start from the exact boxes, or noise that flips a rounding would move a box by a whole step.
    grids, views = parts_of(read(_rounded(cropped, crops.steps) if crops.steps else cropped))
    described, count = torch.cat(views, 1), cropped.shape[0]
    overlaps, nearest = box_iou(boxes, cropped).max(1)
    seen = (overlaps > crops.shared_iou) & has_head[classes]

    # A head that hardly finds its held-out examples changes little.
    outputs = described @ heads.crop_weights[:, :-1].T + heads.crop_weights[:, -1]
    shares = (outputs / heads.crop_usual.clamp(min=1e-6)).clamp(*crops.share_range)
    changes = crops.weight * heads.crop_usual * (shares - crops.neutral_share)  # (K, B)
    last = (places(cropped) >= count - _LAST_CROPS).float()
    unseen = (changes * last[:, None]).sum(
        0
    ) / last.sum()  # a box without a crop is most like the last with one
    logits = logits + changes[nearest, classes].where(seen, unseen[classes])
    best = class_max(logits.where(seen, -torch.inf), nearest, count)
    logits = logits + seen * towards_alike(cropped, described, best, settings.context)[nearest]

    moves = torch.einsum("kf,bfs->kbs", grids, heads.crop_moves[:, :-1]) + heads.crop_moves[:, -1]
    sides = (cropped[:, 2:] - cropped[:, :2]).repeat(1, 2)
    targets = cropped[nearest] + moves[nearest, classes].clamp(-_LARGEST_MOVE, _LARGEST_MOVE) * sides[nearest]
    share = crops.move_share * (1 - ramp(proposed, *crops.well_proposed))[classes] * seen
    return Scored(within(boxes.lerp(targets, share[:, None]), size), logits, classes)


def _rounded(boxes: Tensor, steps: int) -> Tensor:
    sides = ((boxes[:, 2:] - boxes[:, :2]).clamp(min=1).log() * steps).round().div(steps).exp()
    middles = ((boxes[:, :2] + boxes[:, 2:]) / 2 * steps / sides).round() * sides / steps
    return torch.cat([middles - sides / 2, middles + sides / 2], 1)


def _worth_a_crop(boxes: Tensor, logits: Tensor, classes: Tensor, settings: CropSettings) -> Tensor:
    """The best distinct boxes (K, 4), at least one, of so many `classes`."""
    best = nms(boxes, logits, settings.shared_iou)
    order, scores = places(best), logits[best].sigmoid()
    most = torch.where(scores > settings.likely_score, classes, 1) * settings.most
    boxes = boxes[best[(order == 0) | ((order < most) & (scores > settings.least_score))]]
    torch._check(boxes.shape[0] > 0)
    return boxes
