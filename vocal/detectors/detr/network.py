"""DETR as a source of boxes and of feature maps. Its classes are never read."""

import threading
from dataclasses import dataclass
from itertools import pairwise

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torchvision.ops import box_convert

from vocal.detectors.detr import int8_backbone
from vocal.encoders import int8
from vocal.params import DETR, RegionParams
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError
from vocal.support.pretrained import load_pretrained, model_key
from vocal.support.runtime import Runtime

SHORTER_SIDE = 800
_LONGER_SIDE_RATIO = 1333 / 800  # as DETR was trained
_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class DetrView:
    """What one pass tells about a photo."""

    queries: Tensor  # (N, 5): corners in [0, 1], then 1 - P(no object)
    maps: list[Tensor]  # (C, H, W) each: the backbone's last three stages, finest first
    memory: Tensor  # (C, H, W): the transformer encoder's output
    size: tuple[int, int]  # width and height as the network saw it


class Detr:
    def __init__(self, params: RegionParams, runtime: Runtime) -> None:
        name = DETR if params.model == "auto" else params.model
        self._model = load_pretrained("AutoModelForObjectDetection", name, dtype=torch.float32)
        if self._model.config.model_type != "detr":
            raise VocalError(f"regions.model: {name} is no OWL-ViT, OWLv2 or DETR")
        if len(self._model.model.backbone.intermediate_channel_sizes) < 3:
            raise VocalError(f"regions.model: the backbone of {name} must give its last three stages")
        _fold_norms(self._model.model.backbone)
        self._model.to(runtime.device, memory_format=torch.channels_last)
        self._processor = load_pretrained("AutoImageProcessor", name)
        self._side = params.image_size or SHORTER_SIDE
        self._passing = threading.local()  # DETR does not return its maps, so a hook notes them
        self._model.model.backbone.register_forward_hook(
            lambda _module, _inputs, stages: setattr(self._passing, "stages", stages[-3:])
        )
        self.runtime = runtime
        self.key = digest(model_key(name), self._side, runtime.dtype, code_digest(__file__))
        # The same under any name or folder, unlike `key`.
        self.weights = digest(self._model.model.query_position_embeddings.weight.tolist())
        self.identity = digest(self.weights, self._side)
        if runtime.int8 and (ranges := int8_backbone.shipped_ranges(self.weights)):
            self._model.model.backbone.model = int8_backbone.Int8Backbone(self.resnet, ranges)
            self.key = digest(self.key, ranges, code_digest(int8_backbone.__file__, int8.__file__))

    @property
    def resnet(self) -> nn.Module:
        return self._model.model.backbone.model

    def size_of(self, photo: Image.Image, zoom: float = 1.0) -> tuple[int, int]:
        """Width and height as the network sees it."""
        scale = zoom * self._side * min(1 / min(photo.size), _LONGER_SIDE_RATIO / max(photo.size))
        return max(32, round(photo.width * scale)), max(32, round(photo.height * scale))

    def pixels(self, photo: Image.Image, zoom: float = 1.0) -> Tensor:
        """(1, 3, H, W), resized and normalised"""
        width, height = self.size_of(photo, zoom)
        batch = self._processor(images=photo, size={"height": height, "width": width}, return_tensors="pt")
        return batch["pixel_values"].to(self.runtime.device, memory_format=torch.channels_last)

    @torch.no_grad()
    def view(self, photo: Image.Image, zoom: float = 1.0) -> DetrView:
        pixels = self.pixels(photo, zoom)
        with self.runtime.autocast():
            output = self._model.model(pixels)
        maps = [features[0].float() for features, _ in vars(self._passing).pop("stages")]
        queries = output.last_hidden_state[0].float()  # bfloat16 would round box corners to several pixels
        boxes = box_convert(self._model.bbox_predictor(queries).sigmoid(), "cxcywh", "xyxy").clamp(0, 1)
        objectness = 1 - self._model.class_labels_classifier(queries).softmax(-1)[:, -1:]
        memory = output.encoder_last_hidden_state[0].float().T.unflatten(1, maps[-1].shape[1:])
        return DetrView(torch.cat([boxes, objectness], 1), maps, memory, self.size_of(photo, zoom))


def _fold_norms(backbone: nn.Module) -> None:
    """Merge each frozen batch norm into the convolution before it, which saves two passes over the map."""
    for parent in list(backbone.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                mean, variance, weight, bias = map(
                    norm.get_buffer, ("running_mean", "running_var", "weight", "bias")
                )
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, mean, variance, _NORM_EPSILON, weight, bias
                )
                setattr(parent, name, nn.Identity())
