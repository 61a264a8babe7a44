"""Operations within each class, on rows that hold all classes together. `classes` (N,) are under `count`."""

import torch
from torch import Tensor
from torchvision.ops import box_area

_CLASS_STEP = 1e4  # above any score


def places(rows: Tensor) -> Tensor:
    return torch.arange(rows.shape[0], device=rows.device)


def class_sum(values: Tensor, classes: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_add(0, classes, values)


def class_max(values: Tensor, classes: Tensor, count: int, least: float = -torch.inf) -> Tensor:
    return values.new_full((count,), least).scatter_reduce(0, classes, values, "amax")


def ranks(scores: Tensor, classes: Tensor, count: int) -> Tensor:
    """(N,): how many rows of its class come before each, best first."""
    order = (_CLASS_STEP * classes.double() - scores.double()).argsort()
    sizes = class_sum(torch.ones_like(classes), classes, count)
    return torch.zeros_like(order).scatter(0, order, places(order)) - (sizes.cumsum(0) - sizes)[classes]


def pairs(these: Tensor, those: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Classes (N,) and (M,) -> the rows in each of all the pairs that have one class."""
    sizes = class_sum(torch.ones_like(those), those, count)
    most = sizes.max().item()
    torch._check(most >= 0)
    rows, steps = (torch.arange(most, device=these.device) < sizes[these, None]).nonzero().unbind(1)
    return rows, those.argsort()[(sizes.cumsum(0) - sizes)[these][rows] + steps]


def paired_iou(these: Tensor, those: Tensor) -> Tensor:
    """Boxes (N, 4) and (N, 4) -> (N,)"""
    across, down = (
        (these[:, axis + 2].minimum(those[:, axis + 2]) - these[:, axis].maximum(those[:, axis])).clamp(min=0)
        for axis in (0, 1)
    )
    return across * down / (box_area(these) + box_area(those) - across * down)
