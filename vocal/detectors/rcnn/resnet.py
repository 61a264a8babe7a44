"""torchvision's ResNets with frozen norms, as detectron2 backbones."""

import torchvision
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling import Backbone
from torch import Tensor

from vocal.detectors.rcnn.weights import load_exactly, locate_weights, read_weights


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
        load_exactly(self.base, read_weights(locate_weights(source)), source, f"a {self.name}")

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        base, outputs = self.base, {}
        features = base.layer1(base.maxpool(base.relu(base.bn1(base.conv1(pixels)))))
        for name in self._out_features:
            outputs[name] = features = getattr(base, name)(features)
        return outputs
