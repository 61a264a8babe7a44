"""What `regions.box_head_steps` gains: proposals on BCCD's last 40 photos, after its first 60's boxes."""

from pathlib import Path

import polars as pl
import torch
import typer
from torchvision.ops import box_iou

from vocal.detectors.frozen.detr.box_head import SHIPPED, BoxHead
from vocal.detectors.frozen.detr.box_head_photos import head_photos
from vocal.detectors.frozen.detr.network import Detr
from vocal.detectors.frozen.detr.proposals import Proposer
from vocal.detectors.frozen.detr.train_box_head import LEAST_ZOOM, train_box_head
from vocal.formats.datasets.corners import corners
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.tables import Dataset, photo_of
from vocal.params import DataParams, RegionParams
from vocal.support.runtime import limit_kernel_caches

_TRAINING = pl.col("path").rank() <= 60


def recall(dataset: Dataset, proposer: Proposer) -> float:
    covered = []
    for image in dataset.images.filter(~_TRAINING).rows(named=True):
        photo, truth = photo_of(image), corners(dataset.boxes.filter(image_id=image["image_id"]))
        proposals = torch.cat(
            [proposer.detr_boxes(seen := proposer.look(photo))[0], proposer.extra_boxes(seen)[0]]
        )
        covered.append((box_iou(truth, proposals) >= 0.5).any(1))
    return float(torch.cat(covered).float().mean())


def main(root: Path, steps: int = 500) -> None:
    limit_kernel_caches()
    dataset = read_own_dataset(DataParams(dataset="bccd", format="voc", root=root), 0)
    params = RegionParams()
    print(f"DETR alone: {recall(dataset, Proposer(RegionParams(extra_boxes=0), 'auto')):.1%}")
    print(f"With the shipped head: {recall(dataset, Proposer(params, 'auto')):.1%}")
    detr = Detr(params, "auto")
    photos = head_photos(dataset.images.filter(_TRAINING), dataset.boxes, LEAST_ZOOM, 0)
    head = train_box_head(BoxHead.load(SHIPPED), photos, lambda photo: photo.maps(detr), steps, 0)
    print(f"After {steps} steps: {recall(dataset, Proposer(params, 'auto', head)):.1%}")


if __name__ == "__main__":
    typer.run(main)
