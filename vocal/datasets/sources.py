"""The datasets that `data.dataset` can name, and where each is found."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vocal.datasets import coco_mini, sample
from vocal.datasets.download import data_folder
from vocal.datasets.tables import Dataset
from vocal.support.errors import VocalError


@dataclass(frozen=True)
class Source:
    marker: str  # the file whose presence shows that a folder holds the dataset
    fetch: Callable[[Path], None]
    read: Callable[[Path], Dataset]


SOURCES = {
    "sample": Source(sample.ANNOTATIONS, sample.fetch_sample, sample.read_sample),
    "coco-mini": Source(coco_mini.ANNOTATIONS, coco_mini.fetch_coco_mini, coco_mini.read_coco_mini),
}


def dataset_folder(name: str, root: Path) -> Path:
    """`root`, unless it holds nothing but a README: then the dataset's folder under the data folder."""
    if not root.is_dir():
        raise VocalError(f"data.root: {root} is not a folder")
    if all(entry.name == "README.md" or entry.name.startswith(".") for entry in root.iterdir()):
        return data_folder() / name
    if not (root / SOURCES[name].marker).is_file():
        raise VocalError(f"data.root: {root} does not hold {name}: it has no {SOURCES[name].marker}")
    return root


def load_dataset(name: str, root: Path) -> Dataset:
    source, folder = SOURCES[name], dataset_folder(name, root)
    if not (folder / source.marker).is_file():
        source.fetch(folder)
    return source.read(folder)
