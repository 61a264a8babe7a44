"""Finding and embedding the regions of photos."""

import polars as pl

from vocal.datasets.tables import photo_of
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.frozen.proposals import ProposalSource
from vocal.encoders.protocol import Encoder
from vocal.support.progress import progress
from vocal.support.runtime import limit_kernel_caches


def extract_features(
    images: pl.DataFrame, proposals: ProposalSource, encoder: Encoder, title: str
) -> dict[int, PhotoFeatures]:
    limit_kernel_caches()
    features = {}
    for image in progress(images.iter_rows(named=True), title, len(images)):
        photo = photo_of(image)
        boxes, objectness = proposals.propose(photo)
        embeddings = encoder.embed_regions(photo, boxes).half()
        features[image["image_id"]] = PhotoFeatures(boxes, objectness.clone(), embeddings)
    return features
