"""Running the encoder over a vocabulary's words and boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl
import torch
from PIL import Image
from torch import Tensor

from vocal.bank.embeddings import Embeddings
from vocal.bank.examples import by_photo, placed
from vocal.bank.nearest_noun import moved_queries
from vocal.classes import Example, Vocabulary
from vocal.encoders.protocol import Encoder, TextEncoder, Tokens
from vocal.language.common_nouns import common_nouns
from vocal.language.narrower import NARROWER_WORDS, narrower_words
from vocal.language.prompts import name_prompts
from vocal.params import EmbedParams
from vocal.support.progress import progress


@dataclass(frozen=True)
class Wording:
    """How a detector has words embedded."""

    prompts: Callable[[str], list[str]] = name_prompts
    reference: Tensor | None = None  # (R, D), the common nouns, if they are embedded already
    queries: Callable[[Sequence[str]], Tensor] | None = None  # the text tower of the network with the boxes


def embed_words(
    encoder: TextEncoder, vocabulary: Vocabulary, descriptions: pl.DataFrame, wording: Wording
) -> Embeddings:
    """Everything that is said about each class, and no example yet."""
    prompts_for, reference = wording.prompts, wording.reference
    words = list(dict.fromkeys(word for entry in vocabulary for word in (entry.name, *entry.synonyms)))
    nouns = [name_prompts(noun)[0] for noun in common_nouns() if reference is None]
    texts = [prompt for word in words for prompt in prompts_for(word)] + nouns
    texts += [*descriptions["text"], *(part for parts in descriptions["elements"] for part in parts)]
    vectors, row_of = encoder.embed_texts(texts), {text: row for row, text in enumerate(texts)}

    def look_up(wanted: list[str]) -> Tensor:
        return vectors[torch.tensor([row_of[text] for text in wanted], dtype=torch.long)]

    prompts = {word: look_up(prompts_for(word)) for word in words}
    whole: list[list[str]] = [[] for _ in vocabulary]
    best: list[list[str]] = [[] for _ in vocabulary]
    for class_id, text, elements in descriptions.select("class_id", "text", "elements").iter_rows():
        relevance = look_up(elements) @ prompts[vocabulary[class_id].name].mean(0)
        whole[class_id].append(text)
        best[class_id].append(elements[int(relevance.argmax())])
    further = [*best, *(narrower_words([word]) for word in words)]
    phrases = list(dict.fromkeys([*words, *(phrase for listed in further for phrase in listed)]))
    queries = dict(zip(phrases, wording.queries(phrases), strict=True)) if wording.queries else {}
    # "Man" would move towards "person", whose score would then depend on whether "man" is a class too.
    rare = [word for word in words if word not in NARROWER_WORDS]
    if wording.queries and reference is not None and rare:  # it is for the default encoder
        said, own = (
            torch.stack(rows) for rows in ([prompts[w].mean(0) for w in rare], [queries[w] for w in rare])
        )
        queries |= zip(rare, moved_queries(said, own, reference, wording.queries), strict=True)
    return Embeddings(
        encoder=encoder.identity,
        names=[entry.name for entry in vocabulary],
        prompts=prompts,
        descriptions=[look_up(texts) for texts in whole],
        elements=[look_up(texts) for texts in best],
        examples=[torch.empty(0, 1, encoder.width) for _ in vocabulary],
        description_texts=whole,
        element_texts=best,
        example_sources=[[] for _ in vocabulary],
        reference=look_up(nouns) if reference is None else reference,
        queries=queries,
    )


def with_examples(
    said: Embeddings, encoder: Encoder, examples: Sequence[Sequence[Example]], augmentations: int
) -> Embeddings:
    sources = [[example.label for example in listed] for listed in examples]
    return replace(said, examples=embed_examples(encoder, examples, augmentations), example_sources=sources)


def embed_examples(
    encoder: Encoder, examples: Sequence[Sequence[Example]], augmentations: int
) -> list[Tensor]:
    """One (N, 1 + augmentations, D) tensor a class, in the order of its examples."""
    flat = [example for listed in examples for example in listed]
    views = torch.empty(len(flat), 1 + augmentations, encoder.width)
    for rows in progress(by_photo(flat), "Embedding examples"):
        photo, boxes = placed(group := [flat[row] for row in rows])
        (tokens,) = encoder.encode([photo.image])
        views[rows] = embed_boxes(encoder, photo.image, boxes, tokens, augmentations, [e.seed for e in group])
    return [part.clone() for part in views.split(list(map(len, examples)))]


def embed_boxes(
    encoder: Encoder, photo: Image.Image, boxes: Tensor, tokens: Tokens, augmentations: int, seeds: list[int]
) -> Tensor:
    """(N, 4) -> (N, 1 + augmentations, D): each box as it is, then random views of it."""
    plain = encoder.embed_regions(photo, boxes, tokens)[:, None]
    return torch.cat([plain, encoder.embed_augmented(photo, boxes, tokens, augmentations, seeds)], 1)


def embed_example(encoder: Encoder, photo: Image.Image, box: Tensor, tokens: Tokens, seed: int) -> Tensor:
    """(1, 4) -> (V, D), with the default parameters."""
    return embed_boxes(encoder, photo, box, tokens, EmbedParams().augmentations, [seed])[0]
