"""The detector as one function of a photo's pixels, which `torch.export` can trace.

The library's own code runs on blank pictures of the usual size, which settles the tiles and the networks'
sizes. But each network's processor is swapped for one that cuts and resizes the graph's input instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from vocal.detectors.conditions import with_rules_applied
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.crop_features import centred, crop_network, crops_of, reduction_for
from vocal.detectors.fewshot.inference.maps import PhotoMaps
from vocal.detectors.fewshot.inference.predict import predict
from vocal.detectors.fewshot.inference.templates import find_windows, with_matches
from vocal.detectors.fewshot.region_encoder import RegionEncoder
from vocal.detectors.fewshot.scoring import Regions
from vocal.detectors.fewshot.views import picture_of, windows_of
from vocal.detectors.model import Head
from vocal.detectors.selection import traceable_select, with_margins
from vocal.encoders.appearance import WithAppearance
from vocal.encoders.dense import DenseEncoder
from vocal.encoders.resize import resized
from vocal.support.errors import VocalError
from vocal.support.pretrained import model_type

LEAST_SCORE = 0.001


class _Processor:
    """An image processor that stretches, for parts of the graph's input."""

    def __init__(self, real: Any, parts: dict[int, Tensor]) -> None:
        """`parts` has the pixels (H, W, 3) that each picture stands for, by its `id`."""
        self._parts, self._filter = parts, Image.Resampling(real.resample)
        self._mean, self._spread = (
            torch.tensor(values)[:, None, None] / real.rescale_factor
            for values in (real.image_mean, real.image_std)
        )

    def __call__(self, images: Sequence[Image.Image], size: dict[str, int], **_: Any) -> dict[str, Tensor]:
        pixels = [resized(self._parts[id(picture)], **size, resample=self._filter) for picture in images]
        return {"pixel_values": (torch.stack(pixels) - self._mean) / self._spread}


class DetectorGraph(nn.Module):
    """For photos of any shape, with the tiles of the `usual` (width, height).

    Make and run it on the CPU, without gradients.
    """

    def __init__(
        self, networks: RegionEncoder, scorer: CosineScorer, head: Head, usual: tuple[int, int]
    ) -> None:
        super().__init__()
        if model_type(networks.regions.network) == "owlv2":
            raise VocalError("it is for OWLv2; build it again with an OWL-ViT")
        encoder = networks.encoder
        paired = encoder.paired if isinstance(encoder, WithAppearance) else encoder
        if not isinstance(paired, DenseEncoder):
            raise VocalError("its encoder reads each box as a crop; build it again with the default encoder")
        self._encoder, self._head, self._scorer, self._usual = networks, head, scorer, usual
        self._windows = windows_of(usual, head.plan.tiles, head.plan.settings)
        self._pictures = [
            picture_of(Image.new("RGB", usual), one, head.plan.settings) for one in self._windows
        ]
        self._parts: dict[int, Tensor] = {}
        networks.owl.any_object  # noqa: B018, so that the text tower runs now and stays out of the graph
        used: list[Any] = [networks.owl, paired]
        used += [encoder.dino] if isinstance(encoder, WithAppearance) and head.plan.appearance else []
        for network in used:
            network.processor = _Processor(network.processor, self._parts)
        used += [networks.fine] if len(used) == 3 else []  # it takes DINOv2's processor
        self.networks = nn.ModuleList(network.model for network in used)
        boxed = head.weights.boxed
        self.crops = crop_network(torch.device("cpu")) if boxed and boxed.crops else None
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Bytes (H, W, 3) -> boxes (N, 4) in its pixels, scores (N,) and classes (N,), best first."""
        usual, plan = self._usual, self._head.plan
        for window, picture in zip(self._windows, self._pictures, strict=True):
            columns, rows = (
                slice(window[axis] * real // side, (window[axis + 2] * real - 1) // side + 1)
                for axis, (real, side) in enumerate(zip(image.shape[1::-1], usual, strict=True))
            )
            self._parts[id(picture)] = image[rows, columns]
        views = self._encoder.encode(self._windows, self._pictures, [len(self._windows)], plan)
        self._parts.clear()
        features = self._encoder.pooled(views, plan.settings)
        torch._check(features.boxes.shape[0] > 0)
        size = torch.stack([torch.scalar_tensor(image.shape[axis], dtype=torch.float32) for axis in (1, 0)])
        stretch = (size / torch.tensor(usual)).repeat(2)

        def read(boxes: Tensor) -> Tensor:
            assert self.crops
            factor = reduction_for(usual)
            pixels = avg_pool2d(centred(image), factor, ceil_mode=True) if factor > 1 else centred(image)
            return self.crops(crops_of(pixels, boxes / factor))

        weights, photo = (
            self._head.weights,
            PhotoMaps(replace(features, boxes=features.boxes * stretch), self._windows, size),
        )
        found = predict(
            photo, Regions.of(self._scorer, features.embeddings, features.objectness), read, weights
        )
        matches = {
            i: find_windows(self._windows, features.maps, one, weights.settings)
            for i, one in weights.templates.items()
        }
        # Overlaps and margins are the same in the usual photo's pixels, whose size is known.
        found = with_matches(replace(found, boxes=found.boxes / stretch), matches)
        found = with_rules_applied(found, self._head)
        assert found.labels is not None
        scores = found.scores.gather(1, found.labels[:, None])[:, 0]
        best, scores = traceable_select(found.boxes, scores, found.labels, self._head)
        boxes, labels = found.boxes[best], found.labels[best]
        boxes, kept = with_margins(boxes, labels, found.margins, usual), scores > LEAST_SCORE
        return (boxes * stretch).minimum(size.repeat(2))[kept], scores[kept], labels[kept]
