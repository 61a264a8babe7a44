"""Linear layers' weights in eight bits. They are nearly all of DINOv2, whose files shrink to a quarter."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_STEPS = ".steps"


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    steps = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
    return (weight / steps).round().to(torch.int8), steps


def packed_weights(network: nn.Module) -> dict[str, Tensor]:
    weights = {name: part.detach().cpu().contiguous() for name, part in network.state_dict().items()}
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            weights[f"{name}.weight"], weights[f"{name}.weight{_STEPS}"] = _rounded(weights[f"{name}.weight"])
    return weights


def unpacked_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: part * weights[name + _STEPS] if name + _STEPS in weights else part
        for name, part in weights.items()
        if not name.endswith(_STEPS)
    }


class _RoundedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.whole, self.steps = map(nn.Buffer, _rounded(layer.weight.detach()))
        self.bias = layer.bias

    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.whole.float() * self.steps, self.bias)


def keep_rounded(network: nn.Module) -> None:
    """For an export. A runtime multiplies them out when it loads the model."""
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear):
            network.set_submodule(name, _RoundedLinear(module))
