"""All that needs a network. The feature cache keeps it, so a second run takes a minute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl
from torch import Tensor

from vocal.bank.aggregator import Aggregator
from vocal.bank.embed import Wording, embed_examples, embed_words, with_examples
from vocal.bank.embeddings import Embeddings
from vocal.bank.instances import PooledInstances
from vocal.bank.train_vision import train_aggregator
from vocal.classes import Vocabulary
from vocal.detectors.cosine.features import Proposals
from vocal.detectors.detr.proposals import Proposer
from vocal.encoders.build import build_encoder
from vocal.encoders.cached import cached_text_embeddings
from vocal.encoders.identity import identity_of, weights_key
from vocal.encoders.protocol import Encoder
from vocal.encoders.word_reader import WordReader
from vocal.formats.datasets.examples import examples_by_class
from vocal.formats.datasets.prepare import prepare_data
from vocal.formats.datasets.split import Split, draw_training_instances, draw_training_photos
from vocal.formats.datasets.tables import photo_of
from vocal.language.backtranslate import backtranslate
from vocal.language.describe import describe
from vocal.language.synonyms import with_held_out, with_synonym_file
from vocal.language.translators import translate
from vocal.params import Params
from vocal.support.cache import digest
from vocal.support.progress import progress
from vocal.support.runtime import Runtime, limit_kernel_caches

_LIKELY_OBJECT = 0.5  # about ten of DETR's hundred boxes
# MM-OVOD lists its descriptions under LVIS's names. It has none for "hot dog".
_IN_LVIS = {
    "cell phone": "cellular telephone",
    "laptop": "laptop computer",
    "potted plant": "flowerpot",
    "skis": "ski",
    "tv": "television set",
    "wine glass": "wineglass",
}


@dataclass(frozen=True)
class Inputs:
    split: Split
    vocabulary: Vocabulary  # with the second paper's synonyms
    captions: pl.DataFrame  # of the training photos, with their paraphrases
    embeddings: Embeddings
    aggregator: Aggregator
    vision_losses: pl.DataFrame
    training: dict[int, Proposals]
    scored: dict[int, Proposals]


class UnpaddedText:
    """The encoder's text embeddings at a fraction of the cost: CLIP ignores its padding."""

    def __init__(self, params: Params) -> None:
        self._reader = WordReader(params.encoder, params.precision)
        self._key = digest("unpadded", weights_key(params.encoder), params.precision)
        self.identity, self.width = identity_of(params.encoder), self._read(["a"]).shape[1]

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        return cached_text_embeddings(self._key, texts, self._read)

    def _read(self, texts: list[str]) -> Tensor:
        return self._reader.read_as_sentence(*self._reader.spell(texts)).cpu()


def gather(params: Params) -> Inputs:
    """The stages from `data` to `train_vision`."""
    limit_kernel_caches()
    split, seed, views = prepare_data(params.data, params.seed), params.seed, params.embed.augmentations
    vocabulary = with_synonym_file(split.vocabulary, params.data.synonyms)
    vocabulary = with_held_out(vocabulary, params.synonyms.held_out_share, seed)
    findable = [
        replace(c, synonyms=(_IN_LVIS[c.name],)) if c.name in _IN_LVIS else c for c in split.vocabulary
    ]
    descriptions = describe(findable, params.describe, params.precision)
    said = embed_words(UnpaddedText(params), vocabulary, descriptions, Wording())

    runtime = Runtime(params.precision)
    encoder, proposer = (
        build_encoder(params.encoder, runtime, cached=True),
        Proposer(params.regions, runtime),
    )
    instances = draw_training_instances(split.training_boxes, params.embed.boxes_per_base_class, seed)
    shown, pooled = (
        examples_by_class(split.images, t, len(vocabulary), seed) for t in (split.examples, instances)
    )
    embeddings, pool = with_examples(said, encoder, shown, views), embed_examples(encoder, pooled, views)
    photos = draw_training_photos(split.images, params.regions.training_photos, seed)
    training, scored = (_regions(t, proposer, encoder) for t in (photos, split.images.filter("scored")))

    translator = partial(translate, params.backtranslate.model, params.precision)
    originals = split.captions.join(photos, on="image_id", how="semi", maintain_order="left")
    captions, _ = backtranslate(originals, descriptions, params.backtranslate, translator, seed)
    aggregator, losses = train_aggregator(PooledInstances(pool), encoder.identity, params.train_vision, seed)
    return Inputs(split, vocabulary, captions, embeddings, aggregator, losses, training, scored)


def _regions(images: pl.DataFrame, proposer: Proposer, encoder: Encoder) -> dict[int, Proposals]:
    found = {}
    for image in progress(images.rows(named=True), "Embedding regions"):
        boxes, objectness = proposer.cached_boxes(proposer.start(photo := photo_of(image)))
        kept = objectness >= objectness.max().clamp(max=_LIKELY_OBJECT)
        embeddings = encoder.embed_regions(photo, boxes[kept], encoder.encode([photo])[0]).half()
        found[image["image_id"]] = Proposals(boxes[kept], objectness[kept], embeddings)
    return found
