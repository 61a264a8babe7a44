"""From the user's classes to a classifier bank."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import polars as pl
import torch
from torch import Tensor

from vocal.bank.aggregator import Aggregator
from vocal.bank.align import BankBuilder
from vocal.bank.bank import Bank
from vocal.bank.embed import Wording, embed_words, with_examples
from vocal.bank.lesson import Lesson
from vocal.classes import Example, GivenClass, ObjectClass, tidy_name
from vocal.encoders.protocol import Encoder
from vocal.language.describe import DESCRIPTIONS
from vocal.language.elements import split_elements
from vocal.params import AlignParams, EncoderParams, Params
from vocal.support.errors import abridge, warn_once
from vocal.support.memo import remembered
from vocal.support.pretrained import load_pretrained

_PLAIN_SUM = AlignParams(marginal_penalty=1000.0)


class BankSpace(Protocol):
    """What a detector says about the banks that it takes."""

    @property
    def encoder_params(self) -> EncoderParams: ...

    @property
    def encoder(self) -> Encoder: ...

    @property
    def centres(self) -> tuple[Tensor, Tensor] | None:
        """Reference words (R, D) and the mean picture (D,), which alignment needs."""

    @property
    def wording(self) -> Wording: ...

    def study(self, classes: Sequence[GivenClass], negatives: Sequence[Example]) -> Lesson:
        """Look at the examples' photos. `negatives` show none of the classes."""


def build_bank(classes: Sequence[GivenClass], negatives: Sequence[Example], space: BankSpace) -> Bank:
    """The steps of the stages `embed`, `regions` and `align` in one go, with the default parameters.

    Each name is averaged with its synonyms, and no aggregator is trained.
    """
    lesson = space.study(classes, negatives)
    return lesson.taught(aligned_bank(classes, space))


def aligned_bank(classes: Sequence[GivenClass], space: BankSpace) -> Bank:
    defaults, encoder = Params(), space.encoder
    words, centre = space.centres or (torch.zeros(1, encoder.width), torch.zeros(encoder.width))
    names, classes = [given.name for given in classes], _readable(classes, space.encoder_params)
    vocabulary = [ObjectClass("", given.name, "other", tuple(given.synonyms)) for given in classes]
    rows = [
        (i, text, split_elements(text)[:1]) for i, given in enumerate(classes) for text in given.descriptions
    ]
    examples = [given.examples for given in classes]
    said = embed_words(
        encoder,
        vocabulary,
        pl.DataFrame(rows, DESCRIPTIONS, orient="row"),
        replace(space.wording, reference=words),
    )
    embeddings = with_examples(said, encoder, examples, defaults.embed.augmentations)
    mean = Aggregator(encoder.identity, encoder.width, 0, defaults.train_vision.prototype_blend)
    mean.centre.copy_(centre)
    wordless = [class_id for class_id, given in enumerate(classes) if not given.in_words]
    builder = BankBuilder(vocabulary, embeddings, mean, wordless)
    bank = builder.build(defaults.alpha, defaults.align if space.centres else _PLAIN_SUM, enriched=True)
    return replace(bank, names=names, classifiers={"multimodal": bank.classifiers["multimodal"]})


def _readable(classes: Sequence[GivenClass], encoder: EncoderParams) -> list[GivenClass]:
    """Without the texts in a script that the encoder lacks: to it they mean nothing."""
    if encoder.backend != "transformers":
        return list(classes)
    tokenizer = remembered(partial(load_pretrained, "AutoTokenizer", encoder.model), "tokenizer")

    def can_read(text: str) -> bool:
        letters = "".join(
            character for character in tidy_name(text).lower() if character.isalpha() or character == " "
        )
        ids = tokenizer(letters, add_special_tokens=False, verbose=False)["input_ids"]
        tokens = tokenizer.convert_ids_to_tokens(ids)
        # Some tokenizers spell what they lack as bytes: <0xE6>.
        lacking = sum(token == tokenizer.unk_token or token.startswith("<0x") for token in tokens)
        return 4 * lacking < max(1, len(tokens))

    result, lost = [], []
    for given in classes:
        texts = [text for text in (given.name, *given.synonyms) if can_read(text)]
        descriptions = list(filter(can_read, given.descriptions))
        if texts := texts or descriptions[:1]:
            given = replace(given, name=texts[0], synonyms=texts[1:], descriptions=descriptions)
        elif given.examples:
            given = replace(given, in_words=False)
        else:
            lost.append(given.name)
        result.append(given)
    if lost:
        warn_once(
            f"{encoder.model} cannot read {abridge(lost)}; add an English synonym, a description or examples"
        )
    return result
