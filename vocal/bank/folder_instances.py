"""Training instances for the vision classifier, streamed from an ImageNet-style tree."""

import random
from pathlib import Path

from torch import Tensor

from vocal.classes import Vocabulary
from vocal.encoders.protocol import Encoder
from vocal.formats.datasets.image_folder import (
    class_folders,
    classes_by_folder,
    picture_names,
    readable_pictures,
)
from vocal.support.errors import VocalError


class FolderInstances:
    """An `InstanceSource` that holds only the list of folders, so the number of pictures does not matter.

    Folders that show an unseen class are left out.
    """

    def __init__(self, root: Path, encoder: Encoder, vocabulary: Vocabulary) -> None:
        folders = class_folders(root)
        unseen = [c for c in vocabulary if c.group != "base" and c.dataset == vocabulary[0].dataset]
        barred = classes_by_folder(folders, unseen)
        self.folders = [folder for folder in folders if folder not in barred]
        if not self.folders:
            raise VocalError(f"{root}: every folder shows an unseen class, so none can be trained on")
        self._encoder = encoder

    def __len__(self) -> int:
        return len(self.folders)

    def draw(self, class_index: int, count: int, views: int, rng: random.Random) -> Tensor:
        folder = self.folders[class_index]
        names = picture_names(folder)
        drawn = rng.sample(names, min(len(names), 2 * count))  # some may be damaged
        pictures = readable_pictures([folder / name for name in drawn], count)
        return self._encoder.embed_pictures(list(pictures.values()), views - 1, rng.getrandbits(32))
