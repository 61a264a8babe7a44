"""Proposals with their embeddings, stored so that no experiment runs a photo through a network again."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "region features file", 1


@dataclass(frozen=True)
class PhotoFeatures:
    boxes: Tensor  # (N, 4)
    objectness: Tensor  # (N,)
    embeddings: Tensor  # (N, D), in half precision
    windows: Tensor = field(default_factory=lambda: torch.empty(0, 6))  # as `Proposer.windows` gives them
    extras: int = 0  # so many of the last boxes are the box head's
    side: float = 1.0  # the root of the photo's area


def save_features(path: Path, features: dict[int, PhotoFeatures]) -> None:
    photos = {image_id: vars(photo) for image_id, photo in features.items()}
    save_tensors(path, _KIND, _VERSION, {"photos": photos})


def load_features(path: Path) -> dict[int, PhotoFeatures]:
    """By image id."""
    photos = load_tensors(path, _KIND, _VERSION)["photos"]
    return {image_id: PhotoFeatures(**photo) for image_id, photo in photos.items()}
