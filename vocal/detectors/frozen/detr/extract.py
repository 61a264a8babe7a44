"""Finding and embedding the regions of a dataset's photos."""

from collections.abc import Mapping, Sequence

import polars as pl
import torch
from PIL import Image

from vocal.bank.bank import Template
from vocal.bank.examples import placed
from vocal.bank.lesson import TemplateLesson
from vocal.classes import Example, Vocabulary, class_ids, load_vocabulary
from vocal.detectors.frozen.detr.box_head import BoxHead
from vocal.detectors.frozen.detr.proposals import Proposer
from vocal.detectors.frozen.features import PhotoFeatures, save_features
from vocal.detectors.kinds import RegionFiles
from vocal.encoders.build import build_encoder
from vocal.encoders.protocol import Encoder
from vocal.formats.datasets.examples import examples_by_class
from vocal.formats.datasets.split import draw_training_photos
from vocal.formats.datasets.tables import photo_of
from vocal.params import Params
from vocal.support.progress import progress
from vocal.support.runtime import limit_kernel_caches


def find_regions(params: Params, files: RegionFiles) -> None:
    limit_kernel_caches()
    images, vocabulary = pl.read_parquet(files.images), load_vocabulary(files.classes)
    proposer = Proposer(params.regions, params.precision, BoxHead.load(files.box_head))
    encoder = build_encoder(params.encoder, params.precision)
    examples = examples_by_class(images, pl.read_parquet(files.examples), len(vocabulary), params.seed)
    templates = class_templates(examples, proposer)
    # Scored first: where a photo is both, its one pass then serves training too.
    save_features(
        files.scored, scored_features(images.filter("scored"), proposer, encoder, vocabulary, templates)
    )
    photos = draw_training_photos(images, params.regions.training_photos, params.seed)
    save_features(files.training, training_features(photos, proposer, encoder))
    TemplateLesson(templates).save(files.lesson)


def class_templates(examples: Sequence[Sequence[Example]], proposer: Proposer) -> dict[int, Template]:
    """A cut-out gives none: it does not tell how large the object is in a photo."""
    boxed = {i: rows for i, listed in enumerate(examples) if (rows := [e for e in listed if e.box])}
    found = {}
    for class_id, rows in progress(boxed.items(), "Looking for the examples") if boxed else ():
        if template := proposer.template(map(placed, rows)):
            found[class_id] = template
    return found


def training_features(images: pl.DataFrame, proposer: Proposer, encoder: Encoder) -> dict[int, PhotoFeatures]:
    """DETR's boxes alone: on the others, an unlabelled object would be trained as a wrong class."""
    features = {}
    for image in progress(images.iter_rows(named=True), "Training photos", len(images)):
        boxes, objectness = proposer.detr_boxes(proposer.look(photo := photo_of(image)))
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
    seen = proposer.look(photo)
    extra = proposer.extra_boxes(seen)
    boxes, objectness = map(torch.cat, zip(proposer.detr_boxes(seen), extra, strict=True))
    embeddings = encoder.embed_regions(photo, boxes).half()
    return PhotoFeatures(boxes, objectness, embeddings, proposer.windows(seen, templates), len(extra[0]))
