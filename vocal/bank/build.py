"""From the user's classes to a classifier bank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import polars as pl
import torch
from torch import Tensor

from vocal.bank.aggregator import Aggregator
from vocal.bank.align import BankBuilder
from vocal.bank.bank import Bank
from vocal.bank.embed import Wording, embed_words
from vocal.bank.support_set import embeddings_of
from vocal.classes import GivenClass, ObjectClass, tidy_name
from vocal.encoders.protocol import Encoder
from vocal.language.describe import DESCRIPTIONS
from vocal.language.elements import split_elements
from vocal.language.phrases import phrases_of
from vocal.params import AlignParams, EncoderParams, Params
from vocal.support.errors import abridge, warn_once
from vocal.support.pretrained import load_pretrained

_PLAIN_SUM = AlignParams(marginal_penalty=1000.0)
_tokenizer = lru_cache(2)(partial(load_pretrained, "AutoTokenizer"))


@dataclass(frozen=True)
class EmbeddingSpace:
    """The space in which a detector compares regions with classes."""

    params: EncoderParams
    encoder: Encoder
    centres: tuple[Tensor, Tensor] | None = None  # reference words (R, D) and the mean picture (D,)
    wording: Wording = Wording()  # noqa: RUF009, since it is frozen


def aligned_bank(classes: Sequence[GivenClass], space: EmbeddingSpace) -> Bank:
    """The stages `embed` and `align` with the default parameters, for the classes of a `SupportSet`.

    Each name is averaged with its synonyms, and no aggregator is trained. Alignment needs the `centres`;
    without them, words and pictures are summed.
    """
    defaults, encoder = Params(), space.encoder
    words, centre = space.centres or (torch.zeros(1, encoder.width), torch.zeros(encoder.width))
    names, (classes, lost) = [given.name for given in classes], readable(classes, space.params)
    if lost:
        warn_once(
            f"{space.params.model} cannot read {abridge(lost)}; "
            "add an English synonym, a description or examples"
        )
    classes = [given if given.examples else _as_subject(given) for given in classes]
    vocabulary = [ObjectClass("", given.name, "other", tuple(given.synonyms)) for given in classes]
    rows = [
        (i, text, split_elements(text)[:1]) for i, given in enumerate(classes) for text in given.descriptions
    ]
    descriptions = pl.DataFrame(rows, DESCRIPTIONS, orient="row")
    embeddings = replace(
        embed_words(encoder, vocabulary, descriptions, replace(space.wording, reference=words)),
        examples=[embeddings_of(given, encoder.width) for given in classes],
        example_sources=[[example.label for example in given.examples] for given in classes],
    )
    mean = Aggregator(encoder.identity, encoder.width, 0, defaults.train_vision.prototype_blend)
    mean.centre.copy_(centre)
    wordless = [class_id for class_id, given in enumerate(classes) if not given.in_words]
    builder = BankBuilder(vocabulary, embeddings, mean, wordless)
    bank = builder.build(defaults.alpha, defaults.align if space.centres else _PLAIN_SUM, enriched=True)
    return replace(bank, names=names, classifiers={"multimodal": bank.classifiers["multimodal"]})


def _as_subject(given: GivenClass) -> GivenClass:
    """ "X without Y" is scored as X. `NameRules` see to Y."""
    name, *synonyms = [phrase.subject for phrase in phrases_of(given)] or [given.name]
    return replace(given, name=name, synonyms=synonyms)


def readable(classes: Sequence[GivenClass], encoder: EncoderParams) -> tuple[list[GivenClass], list[str]]:
    """Without the texts in a script that the encoder lacks, and the names of those that have nothing else."""
    if encoder.backend != "transformers":
        return list(classes), []
    tokenizer = _tokenizer(encoder.model)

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
    return result, lost
