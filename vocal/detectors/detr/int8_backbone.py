"""DETR's ResNet in eight bits, for processors without bfloat16.

Each layer's output range is fixed beforehand, so that no map goes back to floats between two layers.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vocal.encoders.int8 import rounded_weights

SHIPPED_RANGES = Path(__file__).with_name("int8_ranges.json")
_STAGES = ("layer1", "layer2", "layer3", "layer4")
# A range fills seven bits, or AVX2's 16-bit sums overflow. The eighth takes the rare values beyond it.
_LEVELS = 127
_RARE_SHARE = 1e-5

Ranges = Mapping[str, Sequence[float]]  # a layer's name -> its lowest and highest output
Rounded = tuple[Tensor, float, int]  # bytes, their step and their zero point


class Int8Backbone(nn.Module):
    """Stands in for timm's ResNet of bottlenecks, once its norms are folded. The stem stays in float32."""

    def __init__(self, resnet: Any, ranges: Ranges) -> None:
        super().__init__()
        self._stem = nn.Sequential(resnet.conv1, resnet.act1, resnet.maxpool)
        self._ranges = ranges
        self._blocks = [[f"{stage}.{index}" for index in range(len(resnet[stage]))] for stage in _STAGES]
        self._layers = {
            name: _Convolution(layer)
            for name, layer in resnet.named_modules()
            if isinstance(layer, nn.Conv2d) and name.startswith(_STAGES)
        }

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """(B, 3, H, W) -> each stage's map (B, C, H, W), in float32"""
        step, _ = scale = self._unsigned("maxpool")
        rounded = self._stem(pixels).div_(step).round_().clamp_(0, 255).to(torch.uint8), *scale
        maps = []
        for blocks in self._blocks:
            for block in blocks:
                rounded = self._bottleneck(block, rounded)
            maps.append(rounded[0].float().mul_(rounded[1]))
        return maps

    def _bottleneck(self, block: str, shortcut: Rounded) -> Rounded:
        inner = shortcut
        for name in (f"{block}.conv1", f"{block}.conv2"):
            inner = self._layers[name].apply(inner, self._unsigned(name), "relu")
        if (name := f"{block}.downsample.0") in self._layers:
            shortcut = self._layers[name].apply(shortcut, self._signed(name), "none")
        return self._layers[f"{block}.conv3"].add_to(shortcut, inner, self._unsigned(block))

    def _unsigned(self, layer: str) -> tuple[float, int]:
        """The step and the zero point, for what a convolution reads next."""
        return self._ranges[layer][1] / _LEVELS, 0

    def _signed(self, layer: str) -> tuple[float, int]:
        """The same for a term of a sum, which may fill all eight bits."""
        low, high = self._ranges[layer]
        step = (high - low) / 255
        return step, round(-low / step)


class _Convolution:
    def __init__(self, layer: nn.Conv2d) -> None:
        rounded, steps = rounded_weights(layer.weight.detach().contiguous())
        shape = layer.stride, layer.padding, layer.dilation, layer.groups
        packed = torch.ops.onednn.qconv_prepack(rounded, steps, 1.0, 0, *shape, None)
        self._weights, self._rest = (
            (packed, steps, torch.zeros(len(steps), dtype=torch.long)),
            (layer.bias, *shape),
        )

    def apply(self, inputs: Rounded, scale: tuple[float, int], activation: str) -> Rounded:
        convolve = torch.ops.onednn.qconv_pointwise
        return convolve(*inputs, *self._weights, *self._rest, *scale, None, activation, [], ""), *scale

    def add_to(self, shortcut: Rounded, inputs: Rounded, scale: tuple[float, int]) -> Rounded:
        """The ReLU of the sum, which overwrites `shortcut`."""
        convolve = torch.ops.onednn.qconv2d_pointwise.binary
        summing: tuple[object, ...] = "sum", 1.0, "relu", [], ""
        return convolve(
            *inputs, *self._weights, shortcut[0], *self._rest, *scale, None, *shortcut[1:], *summing
        ), *scale


def shipped_ranges(network: str) -> Ranges | None:
    """None unless they were measured on the DETR whose `Detr.weights` is `network`."""
    return json.loads(SHIPPED_RANGES.read_text()).get(network)


@torch.no_grad()
def measure_ranges(resnet: nn.Module, batches: Iterable[Tensor]) -> Ranges:
    """From normalised pixels (B, 3, H, W): the mean over the batches, less each one's rarest values."""
    ranges: defaultdict[str, list[Tensor]] = defaultdict(list)

    def note(name: str, _layer: nn.Module, _inputs: object, output: Tensor) -> None:
        values = output.flatten()
        rare = max(1, round(_RARE_SHARE * len(values)))
        low, high = (values.topk(rare, largest=largest).values[-1] for largest in (False, True))
        ranges[name].append(torch.stack([low.clamp(max=0), high.clamp(min=0)]))

    hooks = [
        layer.register_forward_hook(partial(note, name))
        for name, layer in resnet.named_modules()
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d) or hasattr(layer, "downsample")
    ]
    for pixels in batches:
        resnet(pixels)
    for hook in hooks:
        hook.remove()
    return {
        name: [round(end, 4) for end in torch.stack(ends).mean(0).tolist()] for name, ends in ranges.items()
    }
