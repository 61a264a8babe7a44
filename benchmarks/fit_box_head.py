"""Train the shipped box head on the base boxes of the pipeline's training photos. It needs 8 GB."""

import polars as pl
import torch
import typer

from stages import artifacts
from vocal.datasets.corners import corners
from vocal.datasets.split import draw_training_photos
from vocal.datasets.tables import photo_of
from vocal.detectors.frozen.box_head import SHIPPED, inputs_of
from vocal.detectors.frozen.detr import Detr
from vocal.detectors.frozen.train_box_head import train_box_head
from vocal.params_file import load_params
from vocal.support.progress import progress
from vocal.support.runtime import limit_kernel_caches


def main(steps: int = 1500) -> None:
    limit_kernel_caches()
    params, photos = load_params(), []
    detr = Detr(params.regions, params.precision)
    boxes = pl.read_parquet(artifacts.TRAINING_BOXES).filter(pl.col("class_id").is_not_null(), crowd=False)
    images = draw_training_photos(
        pl.read_parquet(artifacts.IMAGES), params.regions.training_photos, params.seed
    )
    for image in progress(images.join(boxes, on="image_id", how="semi").rows(named=True), "Feature maps"):
        view = detr.view(photo := photo_of(image))
        zoom = torch.tensor(view.size * 2) / torch.tensor(photo.size * 2)
        truth = corners(boxes.filter(image_id=image["image_id"])) * zoom
        photos.append(([level.to("cpu", torch.float16) for level in inputs_of(view)], truth))
    train_box_head(photos, detr.weights, steps, params.seed).save(SHIPPED)
    print(f"Wrote {SHIPPED}")


if __name__ == "__main__":
    typer.run(main)
