"""Training the student, in a way that goes on after an interruption."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from vocal.detectors.student.loss import student_loss
from vocal.detectors.student.network import STRIDE, StudentNetwork, cell_centres
from vocal.distill.crops import Crops
from vocal.distill.pool import LONGEST_SIDE, Labelled
from vocal.support.progress import progress
from vocal.support.resume import Resumable, checkpoint_path
from vocal.support.runtime import Runtime

_LEAST_SIDE, _SMALL_PIXELS, _SMALL_SHARE = 416, 20, 0.2
_LEAST_CROP, _PIXELS_A_STEP = 224, 10 * 224**2
# A backbone that learns faster memorises the teacher's mistakes.
_BACKBONE_RATE, _HEAD_RATE, _WARM_UP, _DECAY = 1e-4, 4e-3, 0.05, 0.02
_SAVE_SECONDS = 30


def side_for(photos: Sequence[Labelled]) -> int:
    """What a photo's longer side is resized to: enough for its small objects."""
    wanted = _SMALL_PIXELS / float(_sizes(photos).quantile(_SMALL_SHARE).clamp(min=1e-3))
    most = min(LONGEST_SIDE, max(max(photo.size) for photo in photos))
    return 32 * max(2, round(min(max(wanted, _LEAST_SIDE), most) / 32))


def trained(
    photos: Sequence[Labelled], classes: int, side: int, mirrors: bool, steps: int, runtime: Runtime
) -> tuple[StudentNetwork, Resumable]:
    """With its checkpoint, to discard once the student is saved."""
    torch.manual_seed(0)
    network, device = StudentNetwork(classes, pretrained=True).to(runtime.device).train(), runtime.device
    backbone = list(network.stages.parameters())
    head = [
        part
        for part in network.parameters()
        if part.requires_grad and not any(part is one for one in backbone)
    ]
    groups = [{"params": backbone, "lr": _BACKBONE_RATE}, {"params": head, "lr": _HEAD_RATE}]
    optimiser = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=device.type != "mps")
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min((step + 1) / (_WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2),
    )
    large = 1.5 * side * float(_sizes(photos).quantile(0.8))
    crop = min(side, 32 * round(max(_LEAST_CROP, large) / 32))
    crops, centres = Crops(photos, side, crop, mirrors), cell_centres(crop // STRIDE, crop // STRIDE, device)
    batch = max(4, _PIXELS_A_STEP // crop**2) * (1 if device.type == "cpu" else 3)
    inputs = [(photo.jpeg, photo.objects.numpy().tobytes()) for photo in photos]
    path = checkpoint_path(
        "student", *(part for pair in inputs for part in pair), classes, side, mirrors, steps, batch
    )
    state = Resumable(path, {"network": network, "optimiser": optimiser, "schedule": schedule}, _SAVE_SECONDS)
    for step in progress(range(state.step, steps), "Training"):
        pixels, objects = crops.batch(batch, step)
        with runtime.autocast():
            logits, boxes = network(pixels.to(device))
        optimiser.zero_grad()
        student_loss(logits, boxes, centres, [rows.to(device) for rows in objects]).backward()
        torch.nn.utils.clip_grad_norm_(backbone + head, 10.0)
        optimiser.step()
        schedule.step()
        state.reached(step + 1)
    return network.eval(), state


def _sizes(photos: Sequence[Labelled]) -> Tensor:
    """(K,): the root of each sure object's area, as a share of its photo's longer side."""
    return torch.cat(
        [
            ((one.sure[:, 2:4] - one.sure[:, :2]) * torch.tensor(one.size) / max(one.size)).prod(1).sqrt()
            for one in photos
        ]
    )
