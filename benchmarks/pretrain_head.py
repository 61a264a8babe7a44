"""Pretrains the dense head that `vocal train` starts from, in episodes on a frozen backbone.

In an episode, a crop is searched for a few classes whose prototypes come from a few other objects. Objects of
the remaining classes are background. So the head learns to follow the prototypes, and not to find any object.
"""

import json
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import typer
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.rescorer.composed import composed_scenes
from vocal.classes import class_ids
from vocal.detectors.trained.backbones import BACKBONES, DINO, Backbone, Maps
from vocal.detectors.trained.network import HEADS, HEADS_KIND, DenseHead, standardised
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.support.cache import cache_folder
from vocal.support.progress import progress
from vocal.support.runtime import Runtime
from vocal.support.tensor_files import load_tensors, save_tensors
from vocal.training.crops import Crops, padded
from vocal.training.labels import Boxes, Labelled, Role
from vocal.training.loop import optimise
from vocal.training.loss import detection_loss, loss_scale
from vocal.training.prototypes import object_features
from vocal.training.scale import side_for

# Aquarium and playing cards are left out, to try the head on. The circuit boards are for research only.
_WILD = "blood-cells", "bolts-washers", "chess", "oil-palms"
_TUNING = "airplanes crops-weeds dental-xrays face-masks football potholes steel-defects thermal-cheetahs"
_FREE_LICENCES = 4, 7, 8  # COCO's ids for CC BY, no known restrictions, and works of the US government
_COCO_SHARE, _COMPOSED_SHARE, _COMPOSED_STYLES = 5.0, 0.08, 9  # beside a dataset's 1
_BATCH, _CLASSES, _SHOTS, _SEARCHED, _RATE = 16, 4, (1, 3, 5, 5, 10, 30), 0.8, 1.5e-3


@dataclass(frozen=True)
class Cached:
    """One crop's maps, with its dataset's mean token and objects."""

    maps: Maps
    boxes: Boxes
    mean: Tensor  # (D,)
    objects: dict[int, list[Tensor]]  # by class, (D,) each


def _photos(dataset: Dataset, part: str | None, classes: list[int] | None = None) -> list[Labelled]:
    photos = []
    for row in (dataset.images.filter(part) if part else dataset.images).rows(named=True):
        own = dataset.boxes.filter(image_id=row["image_id"])["class_id", "crowd", *CORNERS].rows()
        rows = [
            (box, i, Role.IGNORED if crowd else Role.OBJECT, 1.0)
            for i, crowd, *box in own
            if classes is None or i in classes
        ]
        photos.append(Labelled(Path(row["path"]), (row["width"], row["height"]), Boxes.of(rows), 1.0))
    return photos


def _sources(data: Path, scratch: Path) -> Iterator[tuple[list[Labelled], float]]:
    """Each with its share of the crops."""
    coco = load_dataset("coco-mini", data / "coco-mini")
    listed = json.loads((data / "coco-mini/annotations/instances_train.json").read_bytes())["images"]
    free = {one["file_name"] for one in listed if one["license"] in _FREE_LICENCES}
    photos = _photos(coco, "train", class_ids(coco.vocabulary, group="base"))
    yield [photo for photo in photos if photo.path.name in free], _COCO_SHARE
    for name in _WILD:
        yield _photos(read_for_scoring(data / "wild" / name, None, None, True), "train"), 1.0
    for name in _TUNING.split():
        yield (
            _photos(read_for_scoring(cache_folder() / "datasets/tuning" / name, None, None, True), None),
            1.0,
        )
    for seed in range(_COMPOSED_STYLES):
        photos = []
        for place, (image, rows) in enumerate(composed_scenes(seed, 5)[1]):
            image.save(path := scratch / f"{seed}-{place}.png")
            boxes = Boxes.of([(box, int(i), Role.OBJECT, 1.0) for *box, i in rows.tolist()])
            photos.append(Labelled(path, image.size, boxes, 1.0))
        yield photos, _COMPOSED_SHARE


@torch.no_grad()
def _cached(backbone: Backbone, photos: list[Labelled], count: int, runtime: Runtime) -> list[Cached]:
    classes = 1 + max(int(photo.boxes.classes.max()) for photo in photos if len(photo.boxes.classes))
    side, mean = side_for(photos, backbone.crop), torch.zeros(backbone.matched)
    # COCO's smallest class would make all others too large.
    crops = Crops(photos, classes, min(side, 512) if classes > 20 else side, backbone.crop, True)
    result, objects = [], defaultdict(list)
    for step in range(batches := max(1, count // _BATCH)):
        batch = crops.batch(_BATCH, step)
        with runtime.autocast():
            maps = backbone(standardised(batch.pixels.to(runtime.device)))
        tokens = maps.coarse[:, -backbone.matched :].float().cpu()
        mean += tokens.mean((0, 2, 3)) / batches
        for place, features in enumerate(object_features(tokens, batch.boxes, backbone.patch)):
            boxes = batch.boxes[torch.tensor(place)]
            for row in torch.nonzero(boxes.roles == Role.OBJECT)[:8, 0]:
                objects[int(boxes.classes[row])].append(features[row].clone())
            own = Maps(*(part[place].permute(1, 2, 0).to("cpu", torch.bfloat16, copy=True) for part in maps))
            result.append(Cached(own, boxes[boxes.roles != Role.NONE], mean, objects))
    return result


def _episode(crop: Cached, rng: random.Random) -> tuple[Tensor, Boxes]:
    """Prototypes (C, D), and the boxes of their classes."""
    present = [i for i in crop.boxes.classes.unique().tolist() if i in crop.objects]
    searched = [
        i for i in rng.sample(present, len(present)) if rng.random() < _SEARCHED or len(crop.objects) == 1
    ]
    absent = [i for i in crop.objects if i not in present]
    searched = (searched + rng.sample(absent, min(len(absent), rng.randint(1, 3))) or present)[:_CLASSES]
    prototypes, places = torch.ones(_CLASSES, len(crop.mean)), torch.full_like(crop.boxes.classes, -1)
    for place, i in enumerate(searched):
        prototypes[place] = (
            torch.stack(rng.choices(crop.objects[i], k=rng.choice(_SHOTS))).mean(0) - crop.mean
        )
        places[crop.boxes.classes == i] = place
    return prototypes, replace(crop.boxes, classes=places)[places >= 0]


def main(data: Path, architecture: str = DINO, crops: int = 7000, steps: int = 2600) -> None:
    """`data` holds wild/ and coco-mini/. `benchmarks.datasets tuning` fetches the rest."""
    torch.manual_seed(0)
    runtime = Runtime()
    backbone = BACKBONES[architecture](pretrained=True).eval().to(runtime.device)
    with tempfile.TemporaryDirectory() as scratch:
        sources = list(_sources(data, Path(scratch)))
        each = crops / sum(share for _, share in sources)
        cached = [
            one
            for photos, share in progress(sources, "Encoding")
            for one in _cached(backbone, photos, round(each * share), runtime)
        ]
    head = DenseHead(backbone).to(runtime.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    background, rivals = (torch.ones(size, _CLASSES, device=runtime.device) for size in (_BATCH, _CLASSES))

    def losses_at(step: int) -> Iterator[Tensor]:
        chosen = (rng := random.Random(step)).sample(cached, _BATCH)
        prototypes, boxes = zip(*(_episode(one, rng) for one in chosen), strict=True)
        columns = zip(*(one.maps for one in chosen), strict=True)
        maps = Maps(
            *(torch.stack(parts).to(runtime.device, runtime.dtype).permute(0, 3, 1, 2) for parts in columns)
        )
        means = torch.stack([one.mean for one in chosen]).to(runtime.device)[..., None, None]
        directions = normalize(maps.coarse[:, -backbone.matched :] - means)
        cosines = torch.einsum(
            "bdhw,bcd->bchw", directions, normalize(torch.stack(prototypes), dim=2).to(means)
        )
        with runtime.autocast():
            cells = head(maps, cosines)
        wanted = padded(boxes).to(runtime.device)
        yield loss_scale(wanted) * detection_loss(cells, wanted, background, rivals.bool())

    optimise([(list(head.parameters()), _RATE)], losses_at, steps)
    heads = load_tensors(HEADS, HEADS_KIND, 1) if HEADS.exists() else {}
    heads[architecture] = {name: part.half().cpu().contiguous() for name, part in head.state_dict().items()}
    save_tensors(HEADS, HEADS_KIND, 1, heads)


if __name__ == "__main__":
    typer.run(main)
