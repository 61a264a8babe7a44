"""The small networks that score boxes. They are trained once, in episodes over many fields."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from vocal.detectors.fewshot.candidates import Candidates
from vocal.support.tensor_files import load_tensors

RESCORER, RESCORER_KIND = Path(__file__).with_name("rescorer.pt"), "rescorer"
Weights = dict[str, Tensor]  # `mean` and `spread` (F,) of the inputs, then `weight0`, `bias0` and so on
Rescorer = dict[str, Weights]  # for `candidates`, `duplicates` and `names`


@cache
def shipped_rescorer() -> Rescorer:
    return load_tensors(RESCORER, RESCORER_KIND, 1)["weights"]


def inputs_of(candidates: Candidates) -> Tensor:
    """(N, F)"""
    return torch.cat([candidates.grids.flatten(1), candidates.sides.flatten(1), candidates.scalars], 1)


def forward(weights: Weights, inputs: Tensor) -> Tensor:
    """(N, F) -> (N, 5): a logit, then how far each side moves outwards, in the box's own sides."""
    rows = ((inputs - weights["mean"]) / weights["spread"]).clamp(-6, 6)
    for layer in range(len(weights) // 2 - 1):
        rows = linear(silu(rows) if layer else rows, weights[f"weight{layer}"], weights[f"bias{layer}"])
    return rows


def moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    sides = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    return boxes + offsets.clamp(-0.4, 1) * sides * torch.tensor([-1, -1, 1, 1])
