"""What the dense and crop heads share: ridge regression, and the targets of boxes near the examples."""

import torch
from torch import Tensor
from torchvision.ops import box_iou


def ridge(rows: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """(N, F) and (N, T) -> (F, T), by the smaller of the two systems."""
    if len(rows) < rows.shape[1]:
        return rows.T @ torch.linalg.solve(rows @ rows.T + penalty * torch.eye(len(rows)), targets)
    return torch.linalg.solve(rows.T @ rows + penalty * torch.eye(rows.shape[1]), rows.T @ targets)


def held_out_ridge(kernel: Tensor, targets: Tensor, blocks: Tensor) -> tuple[Tensor, Tensor]:
    """The dual weights (N, T), for a `kernel` (N, N) that has its penalty.

    Also the outputs (M, L, T) on each of the `blocks` (M, L) of rows, from a fit without that block.
    """
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    duals = inverse @ targets
    residuals = torch.linalg.solve(inverse[blocks[:, :, None], blocks[:, None]], duals[blocks])
    return duals, targets[blocks] - residuals


def matched(boxes: Tensor, examples: Tensor, least_side: float = 0) -> tuple[Tensor, Tensor]:
    """Each box's IoU (N, K) with the examples (K, 4), and its offsets (N, 4) to the nearest, in its sides."""
    overlaps = box_iou(boxes, examples).nan_to_num()
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=least_side).repeat(1, 2)
    return overlaps, (examples[overlaps.argmax(1)] - boxes) / sides
