"""The `regions` stage on OWL-ViT: the looks at a dataset's photos, and the lesson in its examples."""

from dataclasses import replace

import polars as pl
import torch
from torch.nn.functional import normalize

from vocal.classes import GivenClass, class_ids, load_vocabulary
from vocal.detectors.frozen.features import PhotoFeatures, save_features
from vocal.detectors.frozen.head import CALIBRATION, Head
from vocal.detectors.frozen.owl.eyes import Eyes
from vocal.detectors.frozen.owl.head import OwlHead
from vocal.detectors.frozen.owl.lesson import Course, OwlLesson
from vocal.detectors.frozen.owl.study import study
from vocal.detectors.kinds import RegionFiles
from vocal.detectors.protocol import Hints
from vocal.formats.datasets.examples import examples_by_class
from vocal.formats.datasets.split import draw_training_photos
from vocal.formats.datasets.tables import photo_of
from vocal.language.common_nouns import common_nouns
from vocal.language.prompts import name_prompts
from vocal.params import Params
from vocal.support.progress import batches
from vocal.support.runtime import photos_per_batch

_RIVALS = 48


def find_regions(params: Params, files: RegionFiles) -> None:
    images, vocabulary = pl.read_parquet(files.images), load_vocabulary(files.classes)
    eyes = Eyes(params.encoder, params.regions, params.precision)
    examples = examples_by_class(images, pl.read_parquet(files.examples), len(vocabulary), params.seed)
    courses = []
    scored: dict[int, PhotoFeatures] = {}
    for dataset in dict.fromkeys(entry.dataset for entry in vocabulary):
        ids = class_ids(vocabulary, dataset=dataset)
        evidence, hints = study(eyes, [GivenClass(vocabulary[i].name, examples=examples[i]) for i in ids], [])
        courses.append(Course(ids, evidence, hints))
        scored |= _looks(eyes, images.filter("scored", dataset=dataset), hints, "Scored photos")
    save_features(files.scored, scored)
    photos = draw_training_photos(images, params.regions.training_photos, params.seed)
    training = _looks(eyes, photos, replace(courses[0].hints, shown=True, templates={}), "Training photos")
    save_features(files.training, training)
    rivals = Head.load(CALIBRATION) if eyes.has_default_encoder else _rivals(eyes, list(training.values()))
    OwlLesson(OwlHead.untrained(rivals, params.encoder, params.regions), courses).save(files.lesson)


def _looks(eyes: Eyes, images: pl.DataFrame, hints: Hints, title: str) -> dict[int, PhotoFeatures]:
    found: dict[int, PhotoFeatures] = {}
    for rows in batches(images.rows(named=True), photos_per_batch(), title):
        eyes.look_ahead(photos := list(map(photo_of, rows)), hints)
        found |= {row["image_id"]: eyes.look(photo, hints) for row, photo in zip(rows, photos, strict=True)}
    return found


def _rivals(eyes: Eyes, photos: list[PhotoFeatures]) -> Head:
    """For an encoder other than the default: the common nouns, and some photos' clearest objects."""
    encoder = eyes.encoder
    words = normalize(encoder.embed_texts([name_prompts(noun)[0] for noun in common_nouns()]))
    regions = torch.cat([photo.embeddings[:, : encoder.width] for photo in photos])
    clearest = torch.cat([photo.embeddings[:1, : encoder.width] for photo in photos[:_RIVALS]])
    return Head.around(encoder.identity, regions, words, clearest.float())
