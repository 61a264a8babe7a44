"""Fit `frozen`'s box head to the dataset's base boxes, or pass on the shipped one."""

import polars as pl
import torch

from stages import artifacts
from vocal.detectors import frozen
from vocal.detectors.frozen.box_head import SHIPPED, BoxHead
from vocal.detectors.frozen.box_head_photos import head_photos
from vocal.detectors.frozen.detr import Detr
from vocal.detectors.frozen.train_box_head import train_box_head
from vocal.formats.datasets.split import draw_training_photos
from vocal.params import Params
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.support.resume import checkpoint_path
from vocal.support.runtime import limit_kernel_caches

LEAST_ZOOM = 0.7  # mild, since the photos to come will show the objects at these sizes


def trained(head: BoxHead, params: Params) -> BoxHead:
    limit_kernel_caches()
    detr, steps = Detr(params.regions, params.precision), params.regions.box_head_steps
    images = draw_training_photos(
        pl.read_parquet(artifacts.IMAGES), params.regions.training_photos, params.seed
    )
    photos = head_photos(images, pl.read_parquet(artifacts.TRAINING_BOXES), LEAST_ZOOM, params.seed)
    if head.network != detr.weights:
        torch.manual_seed(params.seed)
        head = BoxHead(detr.weights, [len(level) for level in photos[0].maps(detr)[0]])
    checkpoint = checkpoint_path(frozen, head, detr.key, images, artifacts.TRAINING_BOXES, steps, params.seed)
    return train_box_head(head, photos, lambda photo: photo.maps(detr), steps, params.seed, checkpoint)


def main() -> None:
    params, head = load_params(), BoxHead.load(SHIPPED)
    if params.detector.kind == "frozen" and params.regions.box_head_steps:
        head = trained(head, params)
    head.save(artifacts.BOX_HEAD)


if __name__ == "__main__":
    exit_on_error(main)
