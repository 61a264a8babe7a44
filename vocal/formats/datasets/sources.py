"""The datasets that `data.dataset` and `data.transfer` can name, and where each is found."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vocal.formats.datasets import coco, coco_mini, lvis, objects365, sample
from vocal.formats.datasets.archives import Archive
from vocal.formats.datasets.download import data_folder
from vocal.formats.datasets.tables import Dataset
from vocal.support.errors import VocalError, abridge


@dataclass(frozen=True)
class Source:
    missing: Callable[[Path], list[Path]]  # what a root lacks
    fetch: Callable[[Path], None]
    read: Callable[[Path], Dataset]
    subfolder: str = ""  # its root within the data folder


def _small(name: str, marker: str, fetch: Callable[[Path], None], read: Callable[[Path], Dataset]) -> Source:
    return Source(lambda root: [] if (root / marker).is_file() else [root / marker], fetch, read, name)


def _published(archives: tuple[Archive, ...], read: Callable[[Path], Dataset]) -> Source:
    """These share one root, laid out as detectron2 expects: LVIS uses COCO's photos."""

    def fetch(root: Path) -> None:
        for archive in archives:
            archive.fetch(root)

    return Source(lambda root: [path for archive in archives for path in archive.missing(root)], fetch, read)


SOURCES = {
    "sample": _small("sample", sample.ANNOTATIONS, sample.fetch_sample, sample.read_sample),
    "coco-mini": _small(
        "coco-mini", coco_mini.ANNOTATIONS, coco_mini.fetch_coco_mini, coco_mini.read_coco_mini
    ),
    "coco": _published(coco.ARCHIVES, coco.read_coco),
    "lvis": _published(lvis.ARCHIVES, lvis.read_lvis),
    "objects365": _published(objects365.ARCHIVES, objects365.read_objects365),
}


def dataset_folder(name: str, root: Path | None) -> Path:
    """`root`, which is never written to; or, while it holds nothing but a README, the data folder."""
    if root and not root.is_dir():
        raise VocalError(f"data.root: {root} is not a folder")
    if not root or all(entry.name == "README.md" or entry.name.startswith(".") for entry in root.iterdir()):
        return data_folder() / SOURCES[name].subfolder
    if missing := [str(path.relative_to(root)) for path in SOURCES[name].missing(root)]:
        raise VocalError(f"data.root: {root} does not hold {name}: it has no {abridge(missing, 3)}")
    return root


def load_dataset(name: str, root: Path | None) -> Dataset:
    source, folder = SOURCES[name], dataset_folder(name, root)
    if source.missing(folder):
        source.fetch(folder)
    return source.read(folder)
