"""The last stage: the crop heads correct the scores and the sides of a photo's best boxes."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

from vocal.detectors.fewshot.context import towards_alike
from vocal.detectors.fewshot.crop_features import parts_of
from vocal.detectors.fewshot.settings import CropSettings, Settings
from vocal.detectors.fewshot.windows import ramp

ReadCrops = Callable[[Tensor], Tensor]  # boxes (N, 4) in the photo's pixels -> their features (N, F)

_LAST_CROPS, _LARGEST_MOVE = 8, 0.5


def refined(
    found: dict[int, Tensor], extras: dict[str, Tensor], read: ReadCrops, size: Tensor, settings: Settings
) -> dict[int, Tensor]:
    """Each class's boxes and logits (N, 5) again. `size` (2,) is the photo's.

    One crop serves all the boxes on an object, of whatever class.
    """
    crops, cropped = settings.crops, _worth_a_crop(list(found.values()), settings.crops)
    grids, views = parts_of(read(cropped))
    described, sides = torch.cat(views, 1), (cropped[:, 2:] - cropped[:, :2]).repeat(1, 2)
    places = torch.arange(cropped.shape[0])
    last = (places >= cropped.shape[0] - _LAST_CROPS).float()
    boxes, logits, owners = {}, {}, {}
    for i, rows in found.items():
        weights, moves, usual = (
            extras[key][i].float() for key in ("crop_weights", "crop_moves", "crop_usual")
        )
        # A head that hardly finds its held-out examples changes little.
        shares = ((described @ weights[:-1] + weights[-1]) / usual).clamp(*crops.share_range)
        changes = crops.weight * usual * (shares - crops.neutral_share)
        moved = cropped + (grids @ moves[:-1] + moves[-1]).clamp(-_LARGEST_MOVE, _LARGEST_MOVE) * sides
        share = crops.move_share * (1 - ramp(extras["proposed"][i], *crops.well_proposed))
        overlaps, nearest = box_iou(rows[:, :4], cropped).max(1)
        seen = overlaps > crops.shared_iou
        unseen = (changes * last).sum() / last.sum()  # a box without a crop is most like the last with one
        logits[i] = rows[:, 4] + changes[nearest].where(seen, unseen)
        boxes[i] = rows[:, :4].lerp(moved[nearest], share).where(seen[:, None], rows[:, :4])
        owners[i] = seen[:, None] & (nearest[:, None] == places)  # (N, K): the crop that shows each box

    every = torch.cat(list(logits.values()))[:, None].where(torch.cat(list(owners.values())), -math.inf)
    pulls = towards_alike(cropped, described, every.amax(0), settings.context)
    return {
        i: torch.column_stack(
            [boxes[i].clamp(min=0).minimum(size.repeat(2)), logits[i] + (owners[i] * pulls).sum(1)]
        )
        for i in found
    }


def _worth_a_crop(classes: list[Tensor], settings: CropSettings) -> Tensor:
    """The best distinct boxes (K, 4) of each class's boxes and logits (N, 5); at least one."""
    rows = torch.cat(classes)
    best = rows[nms(rows[:, :4], rows[:, 4], settings.shared_iou)]
    places = torch.arange(best.shape[0])
    scores = best[:, 4].sigmoid()
    most = torch.where(scores > settings.likely_score, len(classes), 1) * settings.most
    boxes = best[(places == 0) | ((places < most) & (scores > settings.least_score)), :4]
    torch._check(boxes.shape[0] > 0)
    return boxes
