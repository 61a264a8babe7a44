"""A transformer's linear layers in eight bits, for processors without bfloat16. It needs no calibration."""

import math
import warnings

import torch
from torch import Tensor, nn

_BLOCK = 32


class Int8Linear(nn.Module):
    """A few huge channels and tokens would leave the others no bits.

    So a rotation, which the weights undo, spreads each channel over its block, and each token has its own
    scale.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._rotation, self._bias = _hadamard(math.gcd(_BLOCK, layer.in_features)), layer.bias.detach()
        rounded = rounded_weights(self._rotated(layer.weight.detach()))
        self._packed = torch.ops.quantized.linear_prepack(rounded, None)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self._rotated(tokens)
        scales = _largest(tokens)
        # Seven bits for the tokens, or AVX2's 16-bit sums overflow.
        product = torch.ops.quantized.linear_dynamic(tokens.div_(scales), self._packed, reduce_range=True)
        return torch.addcmul(self._bias, product, scales, out=product)

    def _rotated(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, len(self._rotation)) @ self._rotation).view(rows.shape)


def to_int8(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, Int8Linear(layer))


def rounded_weights(weight: Tensor) -> Tensor:
    """(O, ...) in eight bits, with a step for each output channel."""
    steps, zeros = _largest(weight.flatten(1))[:, 0] / 127, torch.zeros(len(weight), dtype=torch.long)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of torch's plans for this API
        return torch.quantize_per_channel(weight, steps, zeros, 0, torch.qint8)


def _largest(rows: Tensor) -> Tensor:
    return rows.amax(-1, keepdim=True).maximum(-rows.amin(-1, keepdim=True)).clamp(min=1e-12)


def _hadamard(size: int) -> Tensor:
    """Orthogonal, for a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix / size**0.5
