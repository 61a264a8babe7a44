"""Training the box head: where boxes end, and how well they fit."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from torchvision.ops import box_area, box_iou, generalized_box_iou_loss

from vocal.detectors import detr as detr_package
from vocal.detectors.detr.box_head import SHIPPED, STRIDES, BoxHead, places
from vocal.detectors.detr.box_head_photos import HeadPhoto, head_photos
from vocal.detectors.detr.network import Detr
from vocal.formats.datasets.split import draw_training_photos
from vocal.params import Params
from vocal.support.descent import descend
from vocal.support.errors import VocalError
from vocal.support.progress import progress
from vocal.support.resume import Resumable, checkpoint_path
from vocal.support.runtime import Runtime, best_device, limit_kernel_caches, seed_training
from vocal.support.seeds import seed_for

_CELLS_ACROSS = (3, 12)  # a box is learnt at the strides where its size spans so many cells
_LEAST_CENTREDNESS, _LEAST_SIDE, _HIT_IOU = 0.3, 3, 0.5
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP = 2e-3, 0.05, 0.05
LEAST_ZOOM = 0.7  # mild, since the photos to come will show the objects at these sizes


def box_head_for(params: Params, images: Path, boxes: Path) -> BoxHead:
    """The shipped head, trained further on the dataset's base boxes if `params` ask for that."""
    head, steps = BoxHead.load(SHIPPED), params.regions.box_head_steps
    if not steps:
        return head
    limit_kernel_caches()
    detr = Detr(params.regions, Runtime(params.precision))
    drawn = draw_training_photos(pl.read_parquet(images), params.regions.training_photos, params.seed)
    photos = head_photos(drawn, pl.read_parquet(boxes), LEAST_ZOOM, params.seed)
    if head.network != detr.weights:
        torch.manual_seed(params.seed)
        head = BoxHead(detr.weights, [len(level) for level in photos[0].maps(detr)[0]])
    checkpoint = checkpoint_path(detr_package, head, detr.key, drawn, boxes, steps, params.seed)
    return train_box_head(head, photos, lambda photo: photo.maps(detr), steps, params.seed, checkpoint)


def train_box_head(
    head: BoxHead,
    photos: Sequence[HeadPhoto],
    maps_of: Callable[[HeadPhoto], tuple[list[Tensor], Tensor]],
    steps: int,
    seed: int,
    checkpoint: Path | None = None,
) -> BoxHead:
    """One photo a step. `maps_of` gives what `HeadPhoto.maps` does."""
    if not (photos := [photo for photo in photos if len(photo.boxes)]):
        raise VocalError("regions.box_head_steps: no training photo has a box of a base class")
    seed_training(seed)
    head.to(device := best_device()).train()
    optimiser = torch.optim.AdamW(head.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
    )
    state = Resumable(checkpoint, {"head": head, "optimiser": optimiser, "schedule": schedule})
    order = random.Random(seed).choices(photos, [len(photo.boxes) ** 0.5 for photo in photos], k=steps)
    for step in progress(range(state.step, steps), "Training the box head"):
        torch.manual_seed(seed_for(seed, "dropout", step))
        maps, scale = maps_of(photo := order[step])
        truth, skipped = ((boxes * scale).to(device) for boxes in (photo.boxes, photo.skipped))
        descend(_loss(head, [level.to(device) for level in maps], truth, skipped), optimiser, schedule, 1.0)
        state.reached(step + 1)
    state.discard()
    return head.eval()


def _loss(head: BoxHead, maps: list[Tensor], truth: Tensor, skipped: Tensor) -> Tensor:
    boxes, logits = head(maps)
    centres, strides = places(maps)
    truth = truth[(truth[:, 2:] - truth[:, :2]).amin(1) > _LEAST_SIDE]
    if not len(truth):
        return 0 * logits.sum()
    cells = box_area(truth).sqrt() / strides[:, None]
    suited = ((cells >= _CELLS_ACROSS[0]) | (strides[:, None] == STRIDES[0])) & (
        (cells <= _CELLS_ACROSS[1]) | (strides[:, None] == STRIDES[-1])
    )
    centredness = _centredness(centres, truth) * suited
    # No cell lies in the middle of a small box, so each box's best cell counts as if it did.
    centredness, owner = (centredness / centredness.amax(0).clamp(min=1e-6)).max(1)
    inside = centredness > _LEAST_CENTREDNESS
    owner, centredness = owner[inside], centredness[inside]
    of_owner = centredness.new_zeros(len(truth)).index_add(0, owner, centredness)[owner]
    share = centredness / of_owner / len(truth)  # a small box counts as much as a large one
    fits = box_iou(boxes.detach(), truth)
    fit = fits[inside].gather(1, owner[:, None])[:, 0]
    placing = generalized_box_iou_loss(boxes[inside], truth[owner])
    judging = binary_cross_entropy_with_logits(logits[inside], (fit * centredness).sqrt(), reduction="none")
    background = (
        ~inside & (fits < _HIT_IOU).all(1) & (_centredness(centres, skipped) <= _LEAST_CENTREDNESS).all(1)
    )
    return share @ (2 * placing + judging) + softplus(logits[background]).sum() / background.sum().clamp(
        min=1
    )


def _centredness(centres: Tensor, boxes: Tensor) -> Tensor:
    """(P, 2) and (N, 4) -> (P, N): 1 in a box's middle, and 0 from its edge on."""
    before, after = centres[:, None] - boxes[:, :2], boxes[:, 2:] - centres[:, None]
    return (before.minimum(after) / before.maximum(after).clamp(min=1e-6)).clamp(min=0).prod(2).sqrt()
