"""Running the encoder over a vocabulary's words and boxes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import polars as pl
import torch
from torch import Tensor

from vocal.bank.embeddings import Embeddings
from vocal.classes import Vocabulary
from vocal.encoders.protocol import Encoder, TextEncoder
from vocal.formats.datasets.corners import corners
from vocal.formats.datasets.tables import CORNERS, photo_of, rows_by_image
from vocal.language.common_nouns import common_nouns
from vocal.language.prompts import name_prompts
from vocal.support.progress import progress
from vocal.support.seeds import seed_for


def embed_words(
    encoder: TextEncoder,
    vocabulary: Vocabulary,
    descriptions: pl.DataFrame,
    prompts_for: Callable[[str], list[str]] = name_prompts,
    reference: Tensor | None = None,
) -> Embeddings:
    """Everything that is said about each class, and no example yet. `reference` saves embedding the nouns."""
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
    )


def with_examples(
    said: Embeddings,
    encoder: Encoder,
    images: pl.DataFrame,
    examples: pl.DataFrame,
    augmentations: int,
    seed: int,
) -> Embeddings:
    sources: list[list[str]] = [[] for _ in said.examples]
    located = examples.join(images.select("image_id", "path"), on="image_id", maintain_order="left")
    for class_id, path, *box in located.select("class_id", "path", *CORNERS).iter_rows():
        sources[class_id].append(f"{Path(path).name} {[round(corner) for corner in box]}")
    views = embed_boxes(encoder, images, examples, len(sources), augmentations, seed)
    return replace(said, examples=views, example_sources=sources)


def embed_boxes(
    encoder: Encoder, images: pl.DataFrame, boxes: pl.DataFrame, classes: int, augmentations: int, seed: int
) -> list[Tensor]:
    """One (N, 1 + augmentations, D) tensor a class, in the order of its boxes."""
    needed = images.join(boxes, on="image_id", how="semi")
    image_of = {image["image_id"]: image for image in needed.iter_rows(named=True)}
    views = torch.empty(len(boxes), 1 + augmentations, encoder.width)
    for image_id, rows in progress(rows_by_image(boxes.with_row_index()), "Embedding boxes", len(image_of)):
        photo, places = photo_of(image_of[image_id]), corners(rows)
        seeds = [seed_for(seed, "views", box) for box in places.tolist()]
        views[rows["index"].to_list()] = torch.cat(
            [
                encoder.embed_regions(photo, places)[:, None],
                encoder.embed_augmented(photo, places, augmentations, seeds),
            ],
            dim=1,
        )
    class_of = torch.tensor(boxes["class_id"].to_list(), dtype=torch.long)
    return [views[class_of == class_id] for class_id in range(classes)]
