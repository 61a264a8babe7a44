"""The last stage: the crop heads correct the scores and the sides of a photo's best boxes."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

from vocal.detectors.fewshot.crop_features import parts_of
from vocal.detectors.fewshot.settings import CropSettings

ReadCrops = Callable[[Tensor], Tensor]  # boxes (N, 4) in the photo's pixels -> their features (N, F)

_LAST_CROPS, _LARGEST_MOVE = 8, 0.5


def refined(
    found: dict[int, Tensor], extras: dict[str, Tensor], read: ReadCrops, size: Tensor, settings: CropSettings
) -> dict[int, Tensor]:
    """Each class's boxes and scores (N, 5) again. `size` (2,) is the photo's.

    One crop serves all the boxes on an object, of whatever class.
    """
    joined = torch.cat(list(found.values()))
    best = joined[nms(joined[:, :4], joined[:, 4], settings.shared_iou)]
    places = torch.arange(best.shape[0])
    cropped = best[(places == 0) | ((places < settings.most) & (best[:, 4] > settings.least_score)), :4]
    torch._check(cropped.shape[0] > 0)
    grids, views = parts_of(read(cropped))
    described, sides = torch.cat(views, 1), (cropped[:, 2:] - cropped[:, :2]).repeat(1, 2)
    last = (torch.arange(cropped.shape[0]) >= cropped.shape[0] - _LAST_CROPS).float()
    result = {}
    for i, rows in found.items():
        weights, moves, usual = (
            extras[key][i].float() for key in ("crop_weights", "crop_moves", "crop_usual")
        )
        # A head that hardly finds its held-out examples changes little.
        shares = ((described @ weights[:-1] + weights[-1]) / usual).clamp(*settings.share_range)
        changes = settings.weight * usual * (shares - settings.neutral_share)
        moved = cropped + (grids @ moves[:-1] + moves[-1]).clamp(-_LARGEST_MOVE, _LARGEST_MOVE) * sides
        loose, close = settings.well_proposed
        share = settings.move_share * ((close - extras["proposed"][i]) / (close - loose)).clamp(0, 1)
        overlaps, nearest = box_iou(rows[:, :4], cropped).max(1)
        seen = overlaps > settings.shared_iou
        unseen = (changes * last).sum() / last.sum()  # a box without a crop is most like the last with one
        scores = (rows[:, 4].logit(1e-7) + changes[nearest].where(seen, unseen)).sigmoid()
        boxes = rows[:, :4].lerp(moved[nearest], share).where(seen[:, None], rows[:, :4])
        result[i] = torch.column_stack([boxes.clamp(min=0).minimum(size.repeat(2)), scores])
    return result
