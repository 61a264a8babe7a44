"""Pretrains the head that `vocal train` starts from, on a frozen backbone."""

import random
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
import typer
from timm.optim import Muon
from torch import Tensor

from benchmarks.pretraining.encoding import Encoded, encode
from benchmarks.pretraining.episodes import CLASSES, Episodes
from benchmarks.pretraining.photos import COCO, sources
from vocal.detectors.trained.backbones import DINO, Maps
from vocal.detectors.trained.network import HEADS, HEADS_KIND, Network
from vocal.support.cache import cache_folder
from vocal.support.progress import progress
from vocal.support.runtime import Runtime
from vocal.support.tensor_files import load_tensors, save_tensors
from vocal.training.crops import padded
from vocal.training.loop import optimise
from vocal.training.loss import detection_loss, loss_scale
from vocal.training.scale import side_for

_COCO_SIDE, _COCO_CROPS, _MOST_CROPS, _CROPS_A_PHOTO = 448, 1500, 330, 6
_BATCH, _AT_ONCE, _RATE, _DECAY = 16, 4, 5e-4, 0.05
# So that the head relies less on how things look: the shares of features dropped, and of crops without any.
_DROPPED, _BLIND = 0.1, 0.15


def _datasets(network: Network, architecture: str, coco: Path, runtime: Runtime) -> Iterator[Encoded]:
    folder = cache_folder() / "pretraining"
    for name, photos_in in progress(sources(coco, folder / "clones").items(), "Encoding"):
        if not (path := folder / architecture / f"{name}.pt").exists():
            with tempfile.TemporaryDirectory() as scratch:
                photos = photos_in(Path(scratch))
                side, count = side_for(photos, network.backbone.crop), _CROPS_A_PHOTO * len(photos)
                side, count = (_COCO_SIDE, _COCO_CROPS) if name == COCO else (side, min(count, _MOST_CROPS))
                encode(network, photos, side, count, runtime).save(path)
        yield Encoded.load(path)


def _pretrain(network: Network, episodes: Episodes, steps: int, runtime: Runtime) -> None:
    backbone, device = network.backbone, runtime.device
    rivals = torch.eye(CLASSES, dtype=torch.bool, device=device)

    def losses_at(step: int) -> Iterator[Tensor]:
        rng = random.Random(step)
        drawn = sorted((episodes.draw(rng) for _ in range(_BATCH)), key=lambda one: len(one.boxes.roles))
        # A crowded crop counts for less than its many objects.
        weights = torch.tensor([max(1, len(one.boxes.objects.roles)) ** -0.5 for one in drawn])
        scale = 1 / sum(weight / loss_scale(one.boxes) for weight, one in zip(weights, drawn, strict=True))
        for start in range(0, _BATCH, _AT_ONCE):
            maps, boxes, prototypes, sizes, background = zip(*drawn[start : start + _AT_ONCE], strict=True)
            coarse, fine = (torch.stack(parts).to(device) for parts in zip(*maps, strict=True))
            directions = torch.stack(prototypes).to(coarse) / backbone.matched**0.5
            likeness = (coarse.flatten(1, 2)[..., -backbone.matched :] @ directions.mT).mT
            kept = (torch.rand(_AT_ONCE, 1, 1, backbone.width) > _DROPPED) / (1 - _DROPPED)
            blind = torch.rand(_AT_ONCE, 1, 1, 1) < _BLIND * bool(backbone.distances)
            coarse[..., -backbone.width :] *= (kept * ~blind).to(coarse)
            with runtime.autocast():
                cells = network.head(
                    Maps(coarse.movedim(3, 1), fine.movedim(3, 1)),
                    likeness.unflatten(2, coarse.shape[1:3]),
                    torch.stack(sizes).to(device),
                )
            asked = torch.stack(background).to(device)
            cells = cells._replace(logits=cells.logits - 20 * (1 - asked[:, None]))
            loss = detection_loss(cells, padded(boxes).to(device), asked, rivals)
            yield scale * weights[start : start + _AT_ONCE].mean() * loss

    muon = partial(Muon, weight_decay=_DECAY, normalize_spatial=False)
    optimise([(list(network.head.parameters()), _RATE)], losses_at, steps, optimiser_for=muon)


def main(coco_mini: Path, architecture: str = DINO, steps: int = 7000) -> None:
    """The other datasets are cloned into the user cache, which also keeps their encoded crops."""
    torch.manual_seed(0)
    runtime, network = Runtime(), Network(architecture, 1, pretrained=False)
    network.backbone = type(network.backbone)(pretrained=True).eval()
    datasets = list(_datasets(network.to(runtime.device), architecture, coco_mini, runtime))
    _pretrain(network, Episodes(datasets, runtime.dtype), steps, runtime)
    heads = load_tensors(HEADS, HEADS_KIND, 1) if HEADS.exists() else {}
    heads[architecture] = {
        name: part.half().cpu().contiguous() for name, part in network.head.state_dict().items()
    }
    save_tensors(HEADS, HEADS_KIND, 1, heads)


if __name__ == "__main__":
    typer.run(main)
