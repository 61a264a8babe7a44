"""Pretrains the head that `vocal train` starts from: one detector for many datasets, on a frozen backbone."""

import itertools
import random
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import typer
from timm.optim import Muon
from torch import Tensor

from benchmarks.rescorer.composed import composed_scenes
from vocal.detectors.trained.backbones import BACKBONES, DINO, Backbone, Maps
from vocal.detectors.trained.network import HEADS, HEADS_KIND, Network, standardised
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.support.cache import cache_folder
from vocal.support.resume import checkpoint_path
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
_COCO_SIDE, _BATCH, _RATE, _ANYWHERE = 448, 16, 1e-3, 0.15
_FIRST, _KEPT = 800, 2500  # encoded crops, of 1.4 MB each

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


def _crops(data: Path, scratch: Path, size: int) -> tuple[list[tuple[Crops, int]], list[float], int]:
    """Each source's crops with its first class, their shares, and the number of classes."""
    sources, shares, classes = [], [], 0
    for photos, share in _sources(data, scratch):
        count = 1 + int(torch.cat([photo.boxes.classes for photo in photos]).max())
        side = _COCO_SIDE if share == _COCO_SHARE else side_for(photos, size)
        sources.append((Crops(photos, count, side, size, True), classes))
        shares.append(share)
        classes += count
    return sources, shares, classes


def _encoded(
    backbone: Backbone, sources: list[tuple[Crops, int]], shares: list[float], runtime: Runtime
) -> Iterator[Cached]:
    """New crops, without end."""
    for seed in itertools.count():
        crops, first_class = random.Random(-seed).choices(sources, shares)[0]
        batch = crops.batch(2, seed, _ANYWHERE)
        with torch.no_grad(), runtime.autocast():
            maps = backbone(standardised(batch.pixels.to(runtime.device)))
        for place in range(2):
            boxes = batch.boxes[torch.tensor(place)]
            own = Maps(*(part[place].permute(1, 2, 0).to("cpu", torch.bfloat16, copy=True) for part in maps))
            yield own, replace(boxes, classes=boxes.classes + first_class)[boxes.roles != Role.NONE]


def _stacked(chosen: Sequence[Cached], runtime: Runtime) -> tuple[Maps, Boxes]:
    columns = zip(*(maps for maps, _ in chosen), strict=True)
    maps = Maps(
        *(torch.stack(parts).to(runtime.device, runtime.dtype).permute(0, 3, 1, 2) for parts in columns)
    )
    return maps, padded([boxes for _, boxes in chosen]).to(runtime.device)


def _muon(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    """For the head. The classes' rows have little to do with each other, so they get AdamW."""
    head, classes = groups
    return Muon([head, classes | {"use_fallback": True}], weight_decay=0.1, normalize_spatial=False)


def _pretrain(network: Network, stream: Iterator[Cached], steps: int, fresh: int, runtime: Runtime) -> None:
    recent, classes = deque(itertools.islice(stream, _FIRST), _KEPT), len(network.prototypes)
    set_prototypes(network, (_stacked([one], runtime) for one in recent))
    background, rivals = (torch.ones(size, classes, device=runtime.device) for size in (_BATCH, classes))

    def losses_at(step: int) -> Iterator[Tensor]:
        recent.extend(itertools.islice(stream, fresh))
        chosen = random.Random(step).sample(recent, _BATCH)
        scale = loss_scale(padded([boxes for _, boxes in chosen]))
        for start in range(0, _BATCH, 4):
            maps, boxes = _stacked(chosen[start : start + 4], runtime)
            with runtime.autocast():
                cells = network.cells(maps)
            yield scale * detection_loss(cells, boxes, background[:4], rivals.bool())

    groups = list(network.head.parameters()), [*network.classes.parameters(), network.prototypes]
    checkpoint = checkpoint_path(Path(__file__), type(network.backbone).__name__, steps, fresh)
    optimise([(group, _RATE) for group in groups], losses_at, steps, checkpoint, optimiser_for=_muon)


def main(data: Path, architecture: str = DINO, steps: int = 3600, fresh: int = 4) -> None:
    """`data` holds wild/ and coco-mini/. `benchmarks.datasets tuning` fetches the rest.

    A step encodes `fresh` new crops, which is most of its time, and learns from 16 of the latest.
    """
    torch.manual_seed(0)
    runtime = Runtime()
    backbone = BACKBONES[architecture](pretrained=True).eval().to(runtime.device)
    with tempfile.TemporaryDirectory() as scratch:
        sources, shares, classes = _crops(data, Path(scratch), backbone.crop)
        network = Network(architecture, classes, pretrained=False).to(runtime.device)
        _pretrain(network, _encoded(backbone, sources, shares, runtime), steps, fresh, runtime)
    heads = load_tensors(HEADS, HEADS_KIND, 1) if HEADS.exists() else {}
    heads[architecture] = {
        name: part.half().cpu().contiguous() for name, part in network.head.state_dict().items()
    }
    save_tensors(HEADS, HEADS_KIND, 1, heads)


if __name__ == "__main__":
    typer.run(main)
