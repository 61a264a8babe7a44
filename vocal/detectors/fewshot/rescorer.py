"""The small network that scores and moves candidates. It is trained once, in episodes over many fields."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from vocal.support.tensor_files import load_tensors

RESCORER, RESCORER_KIND = Path(__file__).with_name("rescorer.pt"), "rescorer"
Weights = dict[str, Tensor]  # `mean` and `spread` (F,) of the inputs, then `weight0`, `bias0` and so on


@cache
def shipped_rescorer() -> Weights:
    return load_tensors(RESCORER, RESCORER_KIND, 1)["weights"]


def forward(weights: Weights, inputs: Tensor, priors: Tensor) -> Tensor:
    """(N, F) -> (N, 5): the logit, from `priors` (N,), then each side's move outwards, in the box's sides."""
    rows = ((inputs - weights["mean"]) / weights["spread"]).clamp(-6, 6)
    for layer in range(len(weights) // 2 - 1):
        rows = linear(silu(rows) if layer else rows, weights[f"weight{layer}"], weights[f"bias{layer}"])
    return torch.cat([rows[:, :1] + priors[:, None], rows[:, 1:]], 1)


def moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    sides = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    return boxes + offsets.clamp(-0.4, 1) * sides * boxes.new_tensor([-1, -1, 1, 1])
