"""A transformer's linear layers in eight bits, for processors without bfloat16. It needs no calibration."""

import math

import torch
from torch import Tensor, nn

_BLOCK = 32
_ZERO = 64  # tokens fill seven bits, or AVX2's 16-bit sums overflow


class Int8Linear(nn.Module):
    """A few huge channels and tokens would leave the others no bits.

    So a rotation, which the weights undo, spreads each channel over its block, and each token has its own
    scale.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._rotation, self._bias = _hadamard(math.gcd(_BLOCK, layer.in_features)), layer.bias.detach()
        rounded, self._steps = rounded_weights(self._rotated(layer.weight.detach()))
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self._zeros = torch.zeros(len(rounded), dtype=torch.long)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self._rotated(tokens)
        steps = _largest(tokens) / (_ZERO - 1)
        rounded = tokens.div_(steps).add_(_ZERO + 0.5).to(torch.uint8)
        weights, unscaled = (self._packed, self._steps, self._zeros, None), (1.0, 0, torch.float32)
        product = torch.ops.onednn.qlinear_pointwise(rounded, 1.0, _ZERO, *weights, *unscaled, "none", [], "")
        return torch.addcmul(self._bias, product, steps, out=product)

    def _rotated(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, len(self._rotation)) @ self._rotation).view(rows.shape)


def to_int8(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, Int8Linear(layer))


def rounded_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """(O, ...) in eight bits, and the step (O,) of each output channel."""
    steps = _largest(weight.flatten(1)) / 127
    return (weight.flatten(1) / steps).round().to(torch.int8).view(weight.shape), steps[:, 0]


def _largest(rows: Tensor) -> Tensor:
    return rows.amax(-1, keepdim=True).maximum(-rows.amin(-1, keepdim=True)).clamp(min=1e-12)


def _hadamard(size: int) -> Tensor:
    """Orthogonal, for a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix / size**0.5
