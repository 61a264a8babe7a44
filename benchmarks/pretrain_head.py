"""Pretrains the head that `vocal train` starts from: one detector for many datasets, on a frozen backbone."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import typer
from torch import Tensor

from benchmarks.rescorer.composed import composed_scenes
from vocal.detectors.trained.backbones import BACKBONES, DINO, Backbone, Maps
from vocal.detectors.trained.network import HEADS, HEADS_KIND, Network, standardised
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
from vocal.training.prototypes import set_prototypes
from vocal.training.scale import side_for

# Aquarium and playing cards are left out, to try the head on. The circuit boards are for research only.
_WILD = "blood-cells", "bolts-washers", "chess", "oil-palms"
_TUNING = "airplanes crops-weeds dental-xrays face-masks football potholes steel-defects thermal-cheetahs"
_COCO_SHARE, _COMPOSED_SHARE, _COMPOSED_STYLES = 22.0, 0.1, 6  # beside a dataset's 1
_COCO_SIDE, _BATCH, _RATE = 448, 16, 1e-3

Cached = tuple[Maps, Boxes]  # of one crop, with the channels last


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
    seen = [i for i, entry in enumerate(coco.vocabulary) if entry.group != "novel"]
    yield _photos(coco, "train", seen), _COCO_SHARE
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
def _cached(
    backbone: Backbone, crops: Crops, count: int, first_class: int, runtime: Runtime
) -> Iterator[Cached]:
    for step in range(count // 4):
        batch = crops.batch(4, step)
        with runtime.autocast():
            maps = backbone(standardised(batch.pixels.to(runtime.device)))
        for place in range(4):
            boxes = batch.boxes[torch.tensor(place)]
            own = Maps(*(part[place].permute(1, 2, 0).to("cpu", torch.bfloat16, copy=True) for part in maps))
            yield own, replace(boxes, classes=boxes.classes + first_class)[boxes.roles != Role.NONE]


def _stacked(chosen: Sequence[Cached], runtime: Runtime) -> tuple[Maps, Boxes]:
    columns = zip(*(maps for maps, _ in chosen), strict=True)
    maps = Maps(
        *(torch.stack(parts).to(runtime.device, runtime.dtype).permute(0, 3, 1, 2) for parts in columns)
    )
    return maps, padded([boxes for _, boxes in chosen]).to(runtime.device)


def main(data: Path, architecture: str = DINO, crops: int = 8000, steps: int = 2400) -> None:
    """`data` holds wild/ and coco-mini/. `benchmarks.datasets tuning` fetches the rest."""
    torch.manual_seed(0)
    runtime, cached, classes = Runtime(), list[Cached](), 0
    backbone = BACKBONES[architecture](pretrained=True).eval().to(runtime.device)
    with tempfile.TemporaryDirectory() as scratch:
        sources = list(_sources(data, Path(scratch)))
        each = crops / sum(share for _, share in sources)
        for photos, share in progress(sources, "Encoding"):
            count = 1 + int(torch.cat([photo.boxes.classes for photo in photos]).max())
            side = _COCO_SIDE if share == _COCO_SHARE else side_for(photos, backbone.crop)
            source = Crops(photos, count, side, backbone.crop, True)
            cached += _cached(backbone, source, round(each * share), classes, runtime)
            classes += count
    network = Network(architecture, classes, pretrained=False).to(runtime.device)
    some = (_stacked(random.Random(seed).sample(cached, _BATCH), runtime) for seed in range(100))
    set_prototypes(network, some)
    background, rivals = (torch.ones(size, classes, device=runtime.device) for size in (_BATCH, classes))

    def losses_at(step: int) -> Iterator[Tensor]:
        chosen = random.Random(step).sample(cached, _BATCH)
        scale = loss_scale(padded([boxes for _, boxes in chosen]))
        for start in range(0, _BATCH, 4):
            maps, boxes = _stacked(chosen[start : start + 4], runtime)
            with runtime.autocast():
                cells = network.cells(maps)
            yield scale * detection_loss(cells, boxes, background[:4], rivals.bool())

    learnt = [*network.head.parameters(), *network.classes.parameters(), network.prototypes]
    optimise([(learnt, _RATE)], losses_at, steps)
    heads = load_tensors(HEADS, HEADS_KIND, 1) if HEADS.exists() else {}
    heads[architecture] = {
        name: part.half().cpu().contiguous() for name, part in network.head.state_dict().items()
    }
    save_tensors(HEADS, HEADS_KIND, 1, heads)


if __name__ == "__main__":
    typer.run(main)
