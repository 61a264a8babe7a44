"""The pipeline's stages on OWL-ViT."""

from functools import partial

import polars as pl
import torch
from torch.nn.functional import normalize

from vocal.classes import GivenClass, class_ids, load_vocabulary
from vocal.detectors.cosine.features import Proposals, save_features
from vocal.detectors.cosine.scorer import CALIBRATION, CosineScorer
from vocal.detectors.cosine.train import train_detector
from vocal.detectors.feature_cache import FeatureCache
from vocal.detectors.fewshot.fitting.fit_bank import HeadFitter
from vocal.detectors.fewshot.fitting.support import support_of, training_set
from vocal.detectors.fewshot.region_encoder import RegionEncoder, RegionFeatures
from vocal.detectors.fewshot.scoring import training_scores, untrained_scorer
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.kinds import RegionFiles, Trained
from vocal.detectors.model import SearchPlan
from vocal.detectors.training_data import TrainingData
from vocal.formats.datasets.examples import examples_by_class
from vocal.formats.datasets.sources import SOURCES
from vocal.formats.datasets.split import draw_training_photos
from vocal.formats.datasets.tables import photo_of
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.language.common_nouns import common_nouns
from vocal.language.prompts import name_prompts
from vocal.params import Params
from vocal.support.progress import batches
from vocal.support.runtime import Runtime

_RIVALS = 48


def networks_for(params: Params) -> RegionEncoder:
    return RegionEncoder(params.encoder, params.regions, Runtime(params.precision), cached=True)


def find_regions(params: Params, files: RegionFiles) -> None:
    images, vocabulary, settings = pl.read_parquet(files.images), load_vocabulary(files.classes), Settings()
    examples = examples_by_class(images, pl.read_parquet(files.examples), len(vocabulary), params.seed)
    networks, groups = networks_for(params), []
    extract = FeatureCache(networks.extract_features, networks.key, RegionFeatures)
    for dataset in dict.fromkeys(entry.dataset for entry in vocabulary):
        ids = class_ids(vocabulary, dataset=dataset)
        given = Given([GivenClass(vocabulary[i].name, examples=examples[i]) for i in ids])
        # The built-in benchmarks are searched whole, as in the papers, though each has some tiny class.
        asked = params.regions.tiles or (1 if params.data.dataset in SOURCES else None)
        support, tiles = support_of(given, None, networks, extract, settings, asked)
        groups.append((ids, training_set(support, networks, tiles)))
    plan, training = SearchPlan(True, groups[0][1].tiles, settings.views), {}
    drawn = draw_training_photos(images, params.regions.training_photos, params.seed).rows(named=True)
    for rows in batches(drawn, networks.runtime.batch_size, "Training photos"):
        for row, found in zip(
            rows, extract([Photo(partial(photo_of, row)) for row in rows], plan), strict=True
        ):
            training[row["image_id"]] = Proposals(found.boxes, found.objectness, found.embeddings)
    save_features(files.training, training)
    shipped = networks.has_default_encoder
    rivals = CosineScorer.load(CALIBRATION) if shipped else _rivals(networks, list(training.values()))
    HeadFitter(untrained_scorer(rivals, params.encoder, params.regions), settings, groups).save(files.support)


def train(params: Params, data: TrainingData) -> Trained:
    scorer, losses = train_detector(params, data, HeadFitter.load(data.support).scorer, training_scores)
    return Trained(scorer.save, losses)


def _rivals(networks: RegionEncoder, photos: list[Proposals]) -> CosineScorer:
    """For an encoder other than the default: the common nouns, and some photos' clearest objects."""
    encoder = networks.encoder
    words = normalize(encoder.embed_texts([name_prompts(noun)[0] for noun in common_nouns()]))
    regions = torch.cat([photo.embeddings[:, : encoder.width] for photo in photos])
    clearest = torch.cat([photo.embeddings[:1, : encoder.width] for photo in photos[:_RIVALS]])
    return CosineScorer.around(encoder.identity, regions, words, clearest.float())
