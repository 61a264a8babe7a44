"""The training photos' proposals with their embeddings, stored so that no experiment extracts them again."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "region features file", 1


@dataclass(frozen=True, eq=False)
class Proposals:
    boxes: Tensor  # (N, 4)
    objectness: Tensor  # (N,)
    embeddings: Tensor  # (N, D), in half precision


def save_features(path: Path, features: dict[int, Proposals]) -> None:
    photos = {image_id: vars(photo) for image_id, photo in features.items()}
    save_tensors(path, _KIND, _VERSION, {"photos": photos})


def load_features(path: Path) -> dict[int, Proposals]:
    """By image id."""
    photos = load_tensors(path, _KIND, _VERSION)["photos"]
    return {image_id: Proposals(**photo) for image_id, photo in photos.items()}
