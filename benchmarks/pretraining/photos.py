"""The labelled photos that the head learns from. None is from wild/ or fields/."""

import io
import random
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec
from PIL import Image

from benchmarks.datasets.labels import read_boxes
from benchmarks.datasets.sources import read_blob
from benchmarks.rescorer.composed import composed_scenes
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.support.files import read_json
from vocal.training.labels import Boxes, Labelled, Role

COCO = "coco-mini"
_OPEN_LICENCES = 4, 5, 7, 8  # of COCO's photos: those that allow derived work and commercial use
_MOST_PHOTOS, _COMPOSED_STYLES = 330, 8


class _Listed(msgspec.Struct, forbid_unknown_fields=True):
    repository: str  # owner/name on GitHub
    commit: str
    folder: str  # it holds a Roboflow export, whose README.dataset.txt states the licence
    label_format: Literal["yolo", "coco"]
    licence: str
    credit: str


def _training_photos(dataset: Dataset) -> list[Labelled]:
    """Without the boxes of unseen classes."""
    photos = []
    for row in dataset.images.filter("train").rows(named=True):
        own = dataset.boxes.filter(image_id=row["image_id"])["class_id", "crowd", *CORNERS].rows()
        rows = [
            (box, i, Role.IGNORED if crowd else Role.OBJECT, 1.0)
            for i, crowd, *box in own
            if dataset.vocabulary[i].group != "novel"
        ]
        photos.append(Labelled(Path(row["path"]), (row["width"], row["height"]), Boxes.of(rows), 1.0))
    return photos


def sources(coco: Path, clones: Path) -> dict[str, Callable[[Path], list[Labelled]]]:
    """Each is called with a folder for its photos."""
    listed = read_json(Path(__file__).with_name("datasets.json"), dict[str, _Listed])
    return {
        COCO: lambda _: _coco(coco),
        **{name: partial(_cloned, one, clones / name) for name, one in listed.items()},
        **{f"composed-{seed}": partial(_composed, seed) for seed in range(_COMPOSED_STYLES)},
    }


def _coco(folder: Path) -> list[Labelled]:
    images = read_json(folder / "annotations/instances_train.json", dict)["images"]
    allowed = {image["file_name"] for image in images if image["license"] in _OPEN_LICENCES}
    return [one for one in _training_photos(load_dataset(COCO, folder)) if one.path.name in allowed]


def _composed(seed: int, scratch: Path) -> list[Labelled]:
    photos = []
    for place, (image, rows) in enumerate(composed_scenes(seed, 5)[1]):
        image.save(path := scratch / f"{place}.png")
        boxes = Boxes.of([(box, int(i), Role.OBJECT, 1.0) for *box, i in rows.tolist()])
        photos.append(Labelled(path, image.size, boxes, 1.0))
    return photos


def _cloned(listed: _Listed, clone: Path, scratch: Path) -> list[Labelled]:
    if not clone.exists():
        subprocess.run(
            ["git", "clone", "--bare", f"https://github.com/{listed.repository}", clone], check=True
        )

    read = cache(partial(read_blob, clone, listed.commit))
    command = ["git", "-C", str(clone), "ls-tree", "-rz", "--name-only", listed.commit]
    files = set(subprocess.check_output(command, text=True).split("\0"))
    # An export holds altered copies of a photo, under names that start alike.
    originals = {
        PurePosixPath(path).name.split(".rf.")[0]: path
        for path in sorted(files)
        if path.startswith(listed.folder) and path.endswith(".jpg") and _labels_of(path, listed) in files
    }
    photos, ids = list[Labelled](), dict[str, int]()
    for path in random.Random(0).sample(sorted(originals.values()), min(len(originals), _MOST_PHOTOS)):
        size = Image.open(io.BytesIO(read(path))).size
        rows = [
            (
                [share * side for share, side in zip(corners, size * 2, strict=True)],
                ids.setdefault(label, len(ids)),
                Role.OBJECT,
                1.0,
            )
            for label, *corners in read_boxes(read, listed.label_format, path, size)
        ]
        (copy := scratch / f"{len(photos)}.jpg").write_bytes(read(path))
        photos.append(Labelled(copy, size, Boxes.of(rows).within(size), 1.0))
    return photos


def _labels_of(photo: str, listed: _Listed) -> str:
    if listed.label_format == "coco":
        return str(PurePosixPath(photo).with_name("_annotations.coco.json"))
    return photo.replace("images/", "labels/").removesuffix(".jpg") + ".txt"
