"""Antialiased resizing from matrix products, since few ONNX runtimes have it as an operator."""

import torch
from PIL import Image
from torch import Tensor


def resized(pixels: Tensor, height: int, width: int, resample: Image.Resampling) -> Tensor:
    """Bytes (H, W, 3) -> floats (3, height, width), rounded after each axis as Pillow does."""
    planes = pixels.permute(2, 0, 1).float()
    planes = (planes @ _weights(pixels.shape[1], width, resample).T).round().clamp(0, 255)
    return (_weights(pixels.shape[0], height, resample) @ planes).round().clamp(0, 255)


def _weights(old: int, new: int, resample: Image.Resampling) -> Tensor:
    """(new, old). When shrinking, the filter widens to cover all of the old pixels."""
    scale = torch.scalar_tensor(old, dtype=torch.float32) / new
    offsets = torch.arange(old) + 0.5 - (torch.arange(new)[:, None] + 0.5) * scale
    x = offsets.abs() / scale.clamp(min=1.0)
    if resample == Image.Resampling.BICUBIC:  # Keys' kernel, with a = -0.5
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)
    else:
        weights = (1 - x).clamp(min=0.0)
    return weights / weights.sum(1, keepdim=True)
