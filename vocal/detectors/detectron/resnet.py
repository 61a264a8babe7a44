"""torchvision's ResNets with frozen norms, as detectron2 backbones."""

import torch
import torchvision
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling import Backbone
from detectron2.structures import ImageList
from torch import Tensor

from vocal.detectors.detectron.weights import load_exactly, locate_weights, read_weights

PADDING = 32
_MEAN, _SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class ResNet(Backbone):
    """Returns `layer2` to `layer4`, at strides 8 to 32."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.base = torchvision.models.get_model(name, norm_layer=FrozenBatchNorm2d)
        width = self.base.fc.in_features
        del self.base.fc
        self._out_features = ["layer2", "layer3", "layer4"]
        self._out_feature_strides = {"layer2": 8, "layer3": 16, "layer4": 32}
        self._out_feature_channels = {"layer2": width // 4, "layer3": width // 2, "layer4": width}

    def load_pretrained(self, source: str) -> None:
        state = _with_biases_folded(read_weights(locate_weights(source)))
        load_exactly(self.base, state, source, f"a {self.name}")

    def first_stage(self, pixels: Tensor) -> Tensor:
        base = self.base
        return base.layer1(base.maxpool(base.relu(base.bn1(base.conv1(pixels)))))

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        features, outputs = self.first_stage(pixels), {}
        for name in self._out_features:
            outputs[name] = features = getattr(self.base, name)(features)
        return outputs


def _with_biases_folded(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Caffe's convolutions have a bias. Taken from the next norm's mean, it has the same effect."""
    state = dict(state)
    for key in [key for key in state if key.endswith(".bias")]:
        mean = key.replace("conv", "bn").replace("downsample.0", "downsample.1")
        if mean != key and (mean := mean.replace(".bias", ".running_mean")) in state:
            state[mean] = state[mean] - state.pop(key).flatten()
    return state


def normalised_batch(pictures: list[Tensor], device: torch.device, caffe_style: bool = False) -> ImageList:
    """Pictures (3, H, W), RGB from 0 to 255, as the ImageNet weights expect them, and padded to 32."""
    mean, spread = (torch.tensor(values, device=device)[:, None, None] for values in (_MEAN, _SPREAD))
    centred = [picture.to(mean) - mean for picture in pictures]
    return ImageList.from_tensors([p.flip(0) if caffe_style else p / spread for p in centred], PADDING)
