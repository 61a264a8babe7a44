"""From the user's classes to a classifier bank."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import polars as pl
import torch
from PIL import Image
from torch import Tensor

from vocal.bank.aggregator import Aggregator
from vocal.bank.align import BankBuilder
from vocal.bank.bank import Bank, Template
from vocal.bank.embed import embed_words
from vocal.classes import Example, GivenClass, ObjectClass
from vocal.detectors.engines import Engine
from vocal.encoders.protocol import Encoder
from vocal.formats.photos import as_photo
from vocal.language.describe import DESCRIPTIONS
from vocal.language.elements import split_elements
from vocal.params import AlignParams, EncoderParams, Params
from vocal.support.errors import VocalError, abridge, warn
from vocal.support.pretrained import load_pretrained
from vocal.support.progress import progress

_PLAIN_SUM = AlignParams(marginal_penalty=1000.0)
_FRAMED_SIDE, _FRAME_SIDE = 192, 384


def build_bank(classes: Sequence[GivenClass], engine: Engine) -> Bank:
    """Each name is averaged with its synonyms. No class depends on another."""
    defaults, encoder = Params(), engine.encoder
    words, centre = engine.centres or (torch.zeros(1, encoder.width), torch.zeros(encoder.width))
    names, classes = [given.name for given in classes], _readable(classes, engine.encoder_params)
    vocabulary = [ObjectClass("", given.name, "other", tuple(given.synonyms)) for given in classes]
    rows = [
        (i, text, split_elements(text)[:1]) for i, given in enumerate(classes) for text in given.descriptions
    ]
    embeddings = embed_words(
        encoder, vocabulary, pl.DataFrame(rows, DESCRIPTIONS, orient="row"), reference=words
    )
    if shown := [(class_id, example) for class_id, given in enumerate(classes) for example in given.examples]:
        views: dict[int, list[Tensor]] = {}
        for class_id, example in progress(shown, "Embedding examples"):
            views.setdefault(class_id, []).append(_embed(example, encoder, defaults.embed.augmentations))
            embeddings.example_sources[class_id].append(_label(example))
        for class_id, embedded in views.items():
            embeddings.examples[class_id] = torch.stack(embedded)
    mean = Aggregator(encoder.identity, encoder.width, 0, defaults.train_vision.prototype_blend)
    mean.centre.copy_(centre)
    builder = BankBuilder(vocabulary, embeddings, mean)
    bank = builder.build(defaults.alpha, defaults.align if engine.centres else _PLAIN_SUM, enriched=True)
    fused = bank.classifiers["multimodal"]
    for class_id, given in enumerate(classes):
        if not given.in_words:
            fused.text[class_id], fused.vision[class_id] = 0, bank.classifiers["vision_mean"].vision[class_id]
            sources = embeddings.example_sources[class_id]
            bank.input_weights[class_id] = {"text": [], "examples": [(s, 1 / len(sources)) for s in sources]}
            bank.costs[class_id] = None
    return replace(
        bank, names=names, classifiers={"multimodal": fused}, templates=_templates(classes, engine)
    )


def _templates(classes: Sequence[GivenClass], engine: Engine) -> dict[int, Template]:
    """A cut-out gives none: it does not tell how large the object is in a photo."""
    boxed = {i: rows for i, given in enumerate(classes) if (rows := [e for e in given.examples if e.box])}
    found = {}
    for class_id, examples in progress(boxed.items(), "Looking for the examples") if boxed else ():
        if template := engine.template((photo, box[0]) for photo, box in map(_placed, examples)):
            found[class_id] = template
    return found


def _readable(classes: Sequence[GivenClass], encoder: EncoderParams) -> list[GivenClass]:
    """Without the texts in a script that the encoder lacks: to it they mean nothing."""
    if encoder.backend != "transformers":
        return list(classes)
    tokenizer = load_pretrained("AutoTokenizer", encoder.model)

    def can_read(text: str) -> bool:
        letters = "".join(character for character in text.lower() if character.isalpha() or character == " ")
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
        warn(
            f"{encoder.model} cannot read {abridge(lost)}; add an English synonym, a description or examples"
        )
    return result


def _embed(example: Example, encoder: Encoder, augmentations: int) -> Tensor:
    """(1 + augmentations, D)"""
    photo, box = _placed(example)
    return torch.cat(
        [encoder.embed_regions(photo, box), encoder.embed_augmented(photo, box, augmentations, [0])[0]]
    )


def _placed(example: Example) -> tuple[Image.Image, Tensor]:
    """A photo, and the example's box (1, 4) in it."""
    photo = as_photo(example.photo)
    if example.box is None:
        return _framed(photo)
    box = torch.tensor([example.box], dtype=torch.float32).clamp(min=0).minimum(torch.tensor(photo.size * 2))
    if (box[0, 2:] - box[0, :2]).min() < 1:
        size = f"{photo.width} x {photo.height}"
        raise VocalError(f"{_label(example)}: the box covers no pixel of the photo, which is {size}")
    return photo, box


def _framed(picture: Image.Image) -> tuple[Image.Image, Tensor]:
    """The picture as one object of a scene, which is what it is compared with, and its box (1, 4)."""
    width, height = (max(1, round(side * _FRAMED_SIDE / max(picture.size))) for side in picture.size)
    frame, left, top = (
        Image.new("RGB", (_FRAME_SIDE,) * 2, "grey"),
        (_FRAME_SIDE - width) // 2,
        (_FRAME_SIDE - height) // 2,
    )
    frame.paste(picture.resize((width, height)), (left, top))
    return frame, torch.tensor([[left, top, left + width, top + height]], dtype=torch.float32)


def _label(example: Example) -> str:
    name = Path(example.photo).name if isinstance(example.photo, str | PathLike) else "picture"
    return name if example.box is None else f"{name} {[round(corner) for corner in example.box]}"
