"""Finding and embedding the regions of a dataset's photos."""

from collections.abc import Mapping

import polars as pl
import torch
from PIL import Image

from vocal.bank.bank import Template
from vocal.classes import Vocabulary, class_ids
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.proposals import Proposer
from vocal.encoders.protocol import Encoder
from vocal.formats.datasets.corners import corners
from vocal.formats.datasets.tables import photo_of
from vocal.support.progress import progress


def class_templates(images: pl.DataFrame, examples: pl.DataFrame, proposer: Proposer) -> dict[int, Template]:
    located = examples.join(images, on="image_id", maintain_order="left")
    found = {}
    for rows in progress(located.partition_by("class_id"), "Looking for the examples"):
        if template := proposer.template(
            zip(map(photo_of, rows.rows(named=True)), corners(rows), strict=True)
        ):
            found[rows["class_id"][0]] = template
    return found


def training_features(images: pl.DataFrame, proposer: Proposer, encoder: Encoder) -> dict[int, PhotoFeatures]:
    """DETR's boxes alone: on the others, an unlabelled object would be trained as a wrong class."""
    features = {}
    for image in progress(images.iter_rows(named=True), "Training photos", len(images)):
        boxes, objectness = proposer.detr_boxes(photo := photo_of(image))
        embeddings = encoder.embed_regions(photo, boxes).half()
        features[image["image_id"]] = PhotoFeatures(boxes, objectness.clone(), embeddings)
    return features


def scored_features(
    images: pl.DataFrame,
    proposer: Proposer,
    encoder: Encoder,
    vocabulary: Vocabulary,
    templates: Mapping[int, Template],
) -> dict[int, PhotoFeatures]:
    """A window names its class by its place among the classes of the photo's dataset."""
    wanted = {
        name: {
            place: templates[i]
            for place, i in enumerate(class_ids(vocabulary, dataset=name))
            if i in templates
        }
        for name in images["dataset"].unique()
    }
    return {
        image["image_id"]: photo_features(photo_of(image), proposer, encoder, wanted[image["dataset"]])
        for image in progress(images.iter_rows(named=True), "Scored photos", len(images))
    }


def photo_features(
    photo: Image.Image, proposer: Proposer, encoder: Encoder, templates: Mapping[int, Template]
) -> PhotoFeatures:
    extra = proposer.extra_boxes(photo)
    boxes, objectness = map(torch.cat, zip(proposer.detr_boxes(photo), extra, strict=True))
    embeddings = encoder.embed_regions(photo, boxes).half()
    return PhotoFeatures(boxes, objectness, embeddings, proposer.windows(photo, templates), len(extra[0]))
