"""From `params.yaml` to tables: the dataset that is trained on, followed by those for transfer."""

from dataclasses import replace

import polars as pl

from vocal.formats.datasets.download import resolve_folder
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.picture_examples import with_picture_examples
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.split import Split, split_boxes
from vocal.formats.datasets.tables import Dataset
from vocal.params import DataParams
from vocal.support.errors import VocalError, warn


def prepare_data(params: DataParams, seed: int) -> Split:
    dataset = read_own_dataset(params, seed) if params.format else load_dataset(params.dataset, params.root)
    split = split_boxes(dataset, params.examples_per_class, seed)
    if split.training_boxes["class_id"].is_null().all():
        raise VocalError("the training photos have no box of a base class to train on")
    if params.example_folder:
        pictures = resolve_folder(params.example_folder)
        split = with_picture_examples(split, pictures, params.examples_per_class, seed)
    for name in dict.fromkeys(params.transfer):
        other = _for_transfer(load_dataset(name, None if params.format else params.root), split.images)
        split = _joined(split, split_boxes(other, params.examples_per_class, seed))
    return split


def _for_transfer(dataset: Dataset, earlier_images: pl.DataFrame) -> Dataset:
    """No class is base, so none is trained on. Transfer is scored by boxes."""
    file_name = pl.col("path").str.extract(r"([^/\\]+)$")
    trained_on = earlier_images.filter("train").select(file_name).to_series()
    leaked = pl.col("scored") & file_name.is_in(trained_on.implode())
    if count := len(dataset.images.filter(leaked)):
        warn(f"{count} photos of {dataset.vocabulary[0].dataset} are not scored, because they are trained on")
    return Dataset(
        [replace(entry, group="other") for entry in dataset.vocabulary],
        dataset.images.filter(~leaked),
        dataset.boxes.with_columns(segmentation=pl.lit(None, pl.String)),
        dataset.captions.clear(),
    )


def _joined(first: Split, second: Split) -> Split:
    image_id = pl.col("image_id") + first.images["image_id"][-1] + 1
    ids = image_id, pl.col("class_id") + len(first.vocabulary)
    needed = second.images.filter(
        pl.col("scored") | pl.col("image_id").is_in(second.examples["image_id"].implode())
    )
    return replace(
        first,
        vocabulary=first.vocabulary + second.vocabulary,
        images=pl.concat([first.images, needed.with_columns(image_id)]),
        examples=pl.concat([first.examples, second.examples.with_columns(ids)]),
        scored_boxes=pl.concat([first.scored_boxes, second.scored_boxes.with_columns(ids)]),
    )
