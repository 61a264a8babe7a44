"""The trained network. The text encoder is frozen, and no part of it."""

from pathlib import Path

import torch
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from torch import Tensor, nn

from vocal.detectors.detectron.baron.bags import PlaceWords
from vocal.detectors.detectron.baron.proposals import STRIDE, Proposer
from vocal.detectors.detectron.resnet import ResNet, normalised_batch
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "baron detector", 1
WORDS = 4
SCALE = 25


class Baron(nn.Module):
    """ResNet C4: the first three stages see the picture, and the last one each region."""

    def __init__(self, encoder: str, backbone: str, caffe_style: bool, word_width: int) -> None:
        super().__init__()
        self.encoder, self.caffe_style, self.word_width = encoder, caffe_style, word_width
        self.backbone_dtype = torch.float32
        self.resnet = ResNet(backbone)
        base = self.resnet.base
        nn.ModuleList([base.conv1, base.layer1]).requires_grad_(False)
        for stage in (base.layer2, base.layer3, base.layer4) if caffe_style else ():
            stage[0].conv1.stride, stage[0].conv2.stride = (2, 2), (1, 1)
        width = self.resnet.output_shape()["layer4"].channels
        self.proposer = Proposer(width // 2)
        self.pooler = ROIPooler(14, [1 / STRIDE], 0, "ROIAlignV2")
        self.to_words = nn.Linear(width, WORDS * word_width)
        deltas = nn.Linear(width, 4)
        self.to_deltas = nn.Sequential(nn.Linear(width, width), nn.ReLU(), deltas)
        self.coder = Box2BoxTransform((10, 10, 5, 5))
        self.place_words = PlaceWords(WORDS, word_width)
        self.bias = nn.Parameter(torch.tensor(-20.0))
        for layer, spread in ((self.to_words, 0.01), (deltas, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)

    @property
    def device(self) -> torch.device:
        return self.bias.device

    def features(self, pictures: list[Tensor]) -> tuple[Tensor, list[tuple[int, int]]]:
        """Pictures (3, H, W), RGB from 0 to 255 -> (B, C, H / 16, W / 16), and each (height, width)."""
        batch, base = normalised_batch(pictures, self.device, self.caffe_style), self.resnet.base
        with self._autocast():
            pixels = batch.tensor.contiguous(memory_format=torch.channels_last)
            features = base.layer3(base.layer2(self.resnet.first_stage(pixels)))
        return features.float().contiguous(), batch.image_sizes

    def forward(self, features: Tensor, boxes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Each picture's boxes -> the pseudo-words (R, 4, W) and box deltas (R, 4) of all R regions."""
        pooled = self.pooler([features], list(map(Boxes, boxes))).contiguous(
            memory_format=torch.channels_last
        )
        with self._autocast():
            hidden = self.resnet.base.layer4(pooled).float().mean((2, 3))
        return self.to_words(hidden).unflatten(1, (WORDS, -1)), self.to_deltas(hidden)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.backbone_dtype, self.backbone_dtype != torch.float32)

    def save(self, path: Path) -> None:
        shape = {key: getattr(self, key) for key in ("encoder", "caffe_style", "word_width")}
        state = {key: value.cpu().contiguous() for key, value in self.state_dict().items()}
        save_tensors(path, _KIND, _VERSION, {"shape": shape | {"backbone": self.resnet.name}, "state": state})

    @classmethod
    def load(cls, path: Path) -> "Baron":
        content = load_tensors(path, _KIND, _VERSION)
        model = cls(**content["shape"])
        model.load_state_dict(content["state"])
        return model.eval()
