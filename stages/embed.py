"""Embed each class's words and examples, and the base boxes that train the vision classifier."""

import polars as pl

from stages import artifacts
from vocal.bank.embed import embed_boxes, embed_words, with_examples
from vocal.bank.embeddings import save_pool
from vocal.classes import load_vocabulary
from vocal.encoders.build import build_encoder
from vocal.encoders.word_reader import WordReader
from vocal.formats.datasets.split import draw_training_instances
from vocal.language.prompts import vild_prompts
from vocal.project.params_file import load_params
from vocal.support.errors import exit_on_error


def main() -> None:
    params = load_params()
    vocabulary = load_vocabulary(artifacts.VOCABULARY)
    descriptions = pl.read_parquet(artifacts.ALL_DESCRIPTIONS)
    if params.detector.kind == "baron":  # its space has no pictures
        reader = WordReader(params.encoder, params.precision, params.baron.siglip_padding)
        embeddings = embed_words(reader, vocabulary, descriptions, vild_prompts)
        pool = embeddings.examples
    else:
        encoder, views = build_encoder(params.encoder, params.precision), params.embed.augmentations
        images, examples = pl.read_parquet(artifacts.IMAGES), pl.read_parquet(artifacts.EXAMPLES)
        said = embed_words(encoder, vocabulary, descriptions)
        embeddings = with_examples(said, encoder, images, examples, views, params.seed)
        boxes = pl.scan_parquet(artifacts.TRAINING_BOXES).drop("segmentation").collect()
        instances = draw_training_instances(boxes, params.embed.boxes_per_base_class, params.seed)
        pool = embed_boxes(encoder, images, instances, len(vocabulary), views, params.seed)
    embeddings.save(artifacts.EMBEDDINGS)
    save_pool(artifacts.INSTANCES, embeddings.encoder, pool)


if __name__ == "__main__":
    exit_on_error(main)
