"""The detector as one function of a photo's pixels, which `torch.export` can trace.

The library's own code looks at a stand-in photo of the usual size, which settles the tiles and the networks'
sizes. But each network's processor is swapped for one that cuts and resizes the graph's input instead.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad
from torchvision.ops import nms

from vocal.detectors.finder import Finder
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.owl.engine import OwlEngine
from vocal.detectors.frozen.owl.head import shapes_of
from vocal.detectors.frozen.owl.views import views_of
from vocal.detectors.frozen.owl.windows import find_windows
from vocal.detectors.selection import _SAME_OBJECT_IOU
from vocal.encoders.appearance import Dino, WithAppearance
from vocal.encoders.cached import uncached
from vocal.encoders.dense import DenseEncoder
from vocal.formats.photos import photo_digest
from vocal.support.errors import VocalError
from vocal.support.pretrained import model_type

LEAST_SCORE = 0.001


class _Processor:
    """An image processor that stretches, for parts of the graph's input."""

    def __init__(self, real: Any, parts: dict[str, Tensor]) -> None:
        """`parts` has the pixels (H, W, 3) that each picture stands for, by its digest."""
        self._parts, self._mode = parts, Image.Resampling(real.resample).name.lower()
        self._mean, self._spread = (
            torch.tensor(values)[:, None, None] / real.rescale_factor
            for values in (real.image_mean, real.image_std)
        )

    def __call__(self, images: Sequence[Image.Image], size: dict[str, int], **_: Any) -> dict[str, Tensor]:
        resized = torch.cat([self._resized(self._parts[photo_digest(picture)], **size) for picture in images])
        return {"pixel_values": (resized - self._mean) / self._spread}

    def _resized(self, part: Tensor, height: int, width: int) -> Tensor:
        """Rounded after each axis, as the real one does with bytes."""
        pixels = part.permute(2, 0, 1)[None].float()
        for sides in ((part.shape[0], width), (height, width)):
            pixels = interpolate(pixels, sides, mode=self._mode, antialias=True).round().clamp(0, 255)
        return pixels


class DetectorGraph(nn.Module):
    """For photos of about the `usual` (width, height). Make and run it on the CPU, without gradients."""

    def __init__(self, finder: Finder, usual: tuple[int, int]) -> None:
        super().__init__()
        assert isinstance(finder.engine, OwlEngine)
        # An engine of its own, since its networks are changed.
        self._engine = OwlEngine(finder.engine._head, "float32")
        self._classifier, self._hints, eyes = finder.classifier, finder.hints, self._engine._eyes
        if model_type(eyes.regions.network) == "owlv2":
            raise VocalError("it is for OWLv2; build it again with an OWL-ViT")
        encoder = eyes._encoder_for(self._hints)
        paired = encoder.paired if isinstance(encoder, WithAppearance) else encoder
        if not isinstance(paired, DenseEncoder):
            raise VocalError("its encoder reads each box as a crop; build it again with the default encoder")

        self._stand_in = Image.frombytes("RGB", usual, random.Random(0).randbytes(3 * usual[0] * usual[1]))
        self._views = views_of(self._stand_in, self._hints.tiles)
        self._parts: dict[str, Tensor] = {}
        owl, siglip = eyes._owl, paired._tokens
        owl._any_object  # noqa: B018, so that the text tower runs now and stays out of the graph
        owl._processor = _Processor(owl._processor, self._parts)
        siglip._processor = _Processor(siglip._processor, self._parts)
        self.networks = nn.ModuleList([self._engine._head, owl._model, siglip._vision])
        for dino in (network for network in encoder.networks if isinstance(network, Dino)):
            model, processor = dino._network
            dino._network = model, _Processor(processor, self._parts)
            self.networks.append(model)
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Bytes (H, W, 3) -> boxes (N, 4) in its pixels, scores (N,) and classes (N,), best first."""
        engine, usual = self._engine, self._stand_in.size
        size = torch.stack([torch.scalar_tensor(image.shape[axis], dtype=torch.float32) for axis in (1, 0)])
        stretch = (size / torch.tensor(usual)).repeat(2)
        sight = self._look(image)
        # Overlaps and margins are the same in the stand-in's pixels. Only a box's shape is not.
        shapes = shapes_of(sight.boxes * stretch, (size[0] * size[1]).sqrt())
        regions = replace(engine.regions(sight), shapes=shapes)
        scores = regions.scores(self._classifier)
        classes = engine.labels(scores, self._classifier)
        scores = scores.gather(1, classes[:, None])[:, 0]
        rows = self._objects(regions.boxes, scores, classes)
        boxes = engine.refined(regions.boxes[rows], classes[rows], self._classifier, usual)
        boxes, kept = (boxes * stretch).minimum(size.repeat(2)), scores[rows] > LEAST_SCORE
        return boxes[kept], scores[rows][kept], classes[rows][kept]

    def _look(self, image: Tensor) -> PhotoFeatures:
        eyes = self._engine._eyes
        for view in self._views:
            columns, rows = (
                slice(view.window[axis] * real // usual, (view.window[axis + 2] * real - 1) // usual + 1)
                for axis, (real, usual) in enumerate(
                    zip(image.shape[1::-1], self._stand_in.size, strict=True)
                )
            )
            self._parts[photo_digest(view.picture)] = image[rows, columns]
        with uncached():
            eyes._run_batches(self._views, self._hints)
            self._parts.clear()
            sight = eyes.look(self._stand_in, replace(self._hints, templates={}))
            # Apart from `look`, which takes their `len`: a traced graph cannot know that.
            windows = [
                pad(find_windows(self._views, eyes.tokens, template), (0, 1), value=column)
                for column, template in self._hints.templates.items()
            ]
        torch._check(sight.boxes.shape[0] > 0)
        return replace(sight, windows=torch.cat([sight.windows, *windows]))

    def _objects(self, boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
        """The rows of `select_objects`, whose `batched_nms` branches on the count and cannot be traced."""
        apart = boxes / max(self._stand_in.size) + 2 * classes[:, None]
        rows = nms(apart, scores, self._engine.selection.same_class_iou)
        return rows[nms(boxes[rows], scores[rows], _SAME_OBJECT_IOU)]
