"""Fine-tuning a network on labelled photos."""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vocal.bank.overlaps import Overlaps
from vocal.detectors.trained.backbones import DINO, MOBILE
from vocal.detectors.trained.network import Network
from vocal.support.runtime import Runtime
from vocal.training.crops import Batch, Crops
from vocal.training.loop import optimise
from vocal.training.loss import detection_loss, loss_scale


@dataclass(frozen=True)
class Recipe:
    length: int  # times the steps of `steps_for`
    backbone_rate: float
    head_rates: tuple[float, float]  # up to `_FEW_STEPS`, and from twice as many
    crops_at_once: int  # on a CPU, where what fits in its cache is quickest


RECIPES = {DINO: Recipe(1, 1e-5, (1e-4, 2e-4), 2), MOBILE: Recipe(5, 1e-4, (3e-4, 5e-4), 6)}
BATCH, _AHEAD = 12, 8
_CLASS_RATE = 2e-3  # these parameters are not pretrained
_FEW_STEPS = 100
_FEWEST_STEPS, _MOST_STEPS, _UNLABELLED_SHARE = 120, 3000, 1 / 3


def steps_for(architecture: str, objects: int, labelled: int, unlabelled: int) -> int:
    """From the user's boxes and the numbers of photos. With few boxes, more steps only memorise them."""
    by_labels = min(400 * objects, 1600 * labelled)
    steps = min(_MOST_STEPS, max(_FEWEST_STEPS, math.sqrt(by_labels + 1600 * _UNLABELLED_SHARE * unlabelled)))
    return RECIPES[architecture].length * round(steps)


def fine_tune(
    network: Network,
    architecture: str,
    crops: Crops,
    overlaps: Overlaps,
    steps: int,
    runtime: Runtime,
    checkpoint: Path,
    deadline: float,
) -> int:
    """The steps that it took."""
    recipe, rivals = RECIPES[architecture], torch.ones(2 * [len(network.prototypes)], dtype=torch.bool)
    for a, b, may in overlaps:
        rivals[a, b] = rivals[b, a] = not may
    on_cpu, rivals = runtime.device.type == "cpu", rivals.to(runtime.device)
    few, many = recipe.head_rates
    rate = few + (many - few) * min(1, max(0, steps / (recipe.length * _FEW_STEPS) - 1))
    backbone = [part for part in network.backbone.parameters() if part.requires_grad]
    groups = [
        (backbone, recipe.backbone_rate),
        (list(network.head.parameters()), rate),
        ([network.prototypes, *network.classes.parameters()], _CLASS_RATE),
    ]
    with ThreadPoolExecutor(1 if on_cpu else _AHEAD) as pool:
        waiting: dict[int, Future[Batch]] = {}

        def losses_at(step: int) -> Iterator[Tensor]:
            # A GPU would wait for the crops, so threads cut those of the next steps.
            for later in range(step, step + (1 if on_cpu else _AHEAD)):
                waiting[later] = waiting.get(later) or pool.submit(crops.batch, BATCH, later)
            batch = waiting.pop(step).result().to(runtime.device)
            for rows in torch.arange(BATCH).split(recipe.crops_at_once if on_cpu else BATCH):
                with runtime.autocast():
                    cells = network(batch.pixels[rows])
                yield loss_scale(batch.boxes) * detection_loss(
                    cells, batch.boxes[rows], batch.background[rows], rivals
                )

        return optimise(groups, losses_at, steps, checkpoint, deadline)
