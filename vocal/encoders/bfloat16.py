"""A frozen transformer's layers on oneDNN's bfloat16 kernels, which take half the time of PyTorch's own."""

from typing import Any

import torch
from torch import Tensor, nn

_TOKENS = 600  # about so many; oneDNN lays the weights out for that
_QUICK_GELU = 1.702  # x * sigmoid(1.702 x) is the swish of 1.702 x, divided by 1.702
# For each activation of `transformers`: oneDNN's, its variant, and the factor on its input.
_FUSED = {
    "gelu": ("gelu", "none", 1.0),
    "gelu_pytorch_tanh": ("gelu", "tanh", 1.0),
    "quick_gelu": ("swish", "", _QUICK_GELU),
}


class _PackedLinear(nn.Module):
    def __init__(
        self, weight: Tensor, bias: Tensor | None, activation: str = "none", variant: str = ""
    ) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().bfloat16(), _TOKENS)
        self._rest: Any = bias if bias is None else bias.detach().bfloat16(), activation, [], variant

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(tokens.bfloat16(), self._packed, *self._rest)


def pack_linears(network: nn.Module, activation: str | None) -> None:
    """Each `fc1` takes over the `activation` that follows it."""
    for mlp in list[Any](network.modules()):
        if activation in _FUSED and hasattr(mlp, "fc1"):
            *fused, factor = _FUSED[activation]
            own = next(name for name in ("activation_fn", "activation", "act") if hasattr(mlp, name))
            mlp.fc1 = _PackedLinear(factor * mlp.fc1.weight, factor * mlp.fc1.bias, *fused)
            mlp.fc2 = _PackedLinear(mlp.fc2.weight / factor, mlp.fc2.bias)
            setattr(mlp, own, nn.Identity())
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, _PackedLinear(layer.weight, layer.bias))


def attention_by_head(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """Three of (B, heads, N, D) -> (B, N, heads, D). One head's products stay in the processor's cache."""
    query = query * scaling
    # Each token's logit for itself is taken off before rounding, which brings those that matter near 0.
    shifts = -(query * key).sum(3, keepdim=True)
    parts = (part.flatten(0, 1).contiguous() for part in (shifts, query, key, value))
    heads = [shift.addmm(q, k.T).softmax(1) @ v for shift, q, k, v in zip(*parts, strict=True)]
    return torch.stack(heads).view(query.shape).transpose(1, 2), None
