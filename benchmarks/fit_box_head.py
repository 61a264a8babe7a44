"""Train the shipped box head on the pipeline's training photos: their base boxes, and a teacher's."""

from dataclasses import replace

import polars as pl
import torch
import typer
from torchvision.ops import box_iou

from benchmarks.teacher import Teacher
from stages import artifacts
from vocal.detectors.detr.box_head import SHIPPED, BoxHead
from vocal.detectors.detr.box_head_photos import HeadPhoto, head_photos
from vocal.detectors.detr.network import Detr
from vocal.detectors.detr.train_box_head import train_box_head
from vocal.formats.datasets.tables import photo_of
from vocal.project.params_file import load_params
from vocal.support.progress import progress
from vocal.support.runtime import Runtime, limit_kernel_caches

_LEAST_ZOOM, _SAME_OBJECT_IOU = 0.3, 0.4


def with_pseudo_labels(photo: HeadPhoto, teacher: Teacher) -> HeadPhoto:
    """Novel classes' labels are never read here, so the teacher's boxes on their objects are kept."""
    pseudo = teacher.boxes(photo_of(photo.image))
    known = (box_iou(pseudo, torch.cat([photo.boxes, photo.skipped])) >= _SAME_OBJECT_IOU).any(1)
    return replace(photo, boxes=torch.cat([photo.boxes, pseudo[~known]]))


def main(steps: int = 4000) -> None:
    limit_kernel_caches()
    params, teacher = load_params(), Teacher()
    detr, images = (
        Detr(params.regions, Runtime(params.precision)),
        pl.read_parquet(artifacts.IMAGES).filter("train"),
    )
    photos = head_photos(images, pl.read_parquet(artifacts.TRAINING_BOXES), _LEAST_ZOOM, params.seed)
    photos = [with_pseudo_labels(photo, teacher) for photo in progress(photos, "Asking the teacher")]
    torch.manual_seed(params.seed)
    head = BoxHead(detr.weights, [len(level) for level in photos[0].maps(detr)[0]])
    train_box_head(head, photos, lambda photo: photo.maps(detr), steps, params.seed).save(SHIPPED)
    print(f"Wrote {SHIPPED}")


if __name__ == "__main__":
    typer.run(main)
