"""Embed each class's words and examples, and the base boxes that train the vision classifier."""

from typing import cast

import polars as pl

from stages import artifacts
from vocal.bank.embed import embed_examples, embed_words, with_examples
from vocal.bank.embeddings import save_pool
from vocal.classes import load_vocabulary
from vocal.detectors.kinds import kind_for
from vocal.encoders.protocol import Encoder
from vocal.formats.datasets.examples import examples_by_class
from vocal.formats.datasets.split import draw_training_instances
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error


def main() -> None:
    params = load_params()
    kind, vocabulary = kind_for(params), load_vocabulary(artifacts.VOCABULARY)
    reader = kind.encoder(params)
    embeddings = embed_words(
        reader, vocabulary, pl.read_parquet(artifacts.ALL_DESCRIPTIONS), kind.wording(params)
    )
    pool = embeddings.examples
    if kind.uses_pictures:
        encoder, views, images = (
            cast(Encoder, reader),
            params.embed.augmentations,
            pl.read_parquet(artifacts.IMAGES),
        )
        boxes = pl.scan_parquet(artifacts.TRAINING_BOXES).drop("segmentation").collect()
        instances = draw_training_instances(boxes, params.embed.boxes_per_base_class, params.seed)
        shown, pooled = (
            examples_by_class(images, table, len(vocabulary), params.seed)
            for table in (pl.read_parquet(artifacts.EXAMPLES), instances)
        )
        embeddings, pool = (
            with_examples(embeddings, encoder, shown, views),
            embed_examples(encoder, pooled, views),
        )
    embeddings.save(artifacts.EMBEDDINGS)
    save_pool(artifacts.INSTANCES, embeddings.encoder, pool)


if __name__ == "__main__":
    exit_on_error(main)
