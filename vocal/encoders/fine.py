"""The first blocks of MobileNetV3: edges, colours and textures, on a grid fine enough for small objects."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from vocal.encoders.folded import folded
from vocal.encoders.weights import hub_weights
from vocal.support.loading import LOADING, loaded_once
from vocal.support.runtime import Runtime

MOBILENET = "timm/mobilenetv3_large_100.ra_in1k"
FINE_GRID, FINE_WIDTH, _STRIDE = 80, 64, 8


def mobilenet(pretrained: bool = True) -> Any:
    with LOADING:
        import timm

        whole = timm.create_model("mobilenetv3_large_100").eval()
    if pretrained:
        whole.load_state_dict(hub_weights(MOBILENET))
    return whole


class FineNetwork:
    """It loads when first run, and always runs in float32: it costs a twentieth of DINOv2."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @loaded_once
    def model(self) -> nn.Sequential:
        whole = folded(mobilenet()).to(memory_format=torch.channels_last)
        first = nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:2])
        return nn.Sequential(first, whole.blocks[2]).eval().to(self._runtime.device)

    @torch.no_grad()
    def __call__(self, processor: Any, pictures: Sequence[Image.Image]) -> Tensor:
        """(B, FINE_GRID * FINE_GRID, FINE_WIDTH), in half precision. `processor` must be for ImageNet."""
        size = dict.fromkeys(("height", "width"), FINE_GRID * _STRIDE)
        batch = processor(images=list(pictures), size=size, do_center_crop=False, return_tensors="pt")
        pixels = batch["pixel_values"].to(self._runtime.device, memory_format=torch.channels_last)
        early = self.model[0](pixels)
        maps = torch.cat([avg_pool2d(early, 2), self.model[1](early)], 1)
        return maps.permute(0, 2, 3, 1).flatten(1, 2).half().cpu()
