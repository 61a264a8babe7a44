"""Embed each class's words and examples, and the base boxes that train the vision classifier."""

import polars as pl

from stages import artifacts
from vocal.classifiers.embed import embed_boxes, embed_vocabulary
from vocal.classifiers.embeddings import save_pool
from vocal.datasets.split import draw_training_instances
from vocal.encoders.build import build_encoder
from vocal.params_file import load_params
from vocal.support.errors import exit_on_error
from vocal.vocabulary import load_vocabulary


def main() -> None:
    params = load_params()
    encoder, views, seed = (
        build_encoder(params.encoder, params.precision),
        params.embed.augmentations,
        params.seed,
    )
    vocabulary, images = load_vocabulary(artifacts.VOCABULARY), pl.read_parquet(artifacts.IMAGES)
    descriptions, examples = pl.read_parquet(artifacts.ALL_DESCRIPTIONS), pl.read_parquet(artifacts.EXAMPLES)
    embeddings = embed_vocabulary(encoder, vocabulary, descriptions, images, examples, views, seed)
    embeddings.save(artifacts.EMBEDDINGS)

    training_boxes = pl.scan_parquet(artifacts.TRAINING_BOXES).drop("segmentation").collect()
    instances = draw_training_instances(training_boxes, params.embed.boxes_per_base_class, seed)
    pool = embed_boxes(encoder, images, instances, len(vocabulary), views, seed)
    save_pool(artifacts.INSTANCES, encoder.identity, pool)


if __name__ == "__main__":
    exit_on_error(main)
