"""Descriptions for a vocabulary."""

import polars as pl

from vocal.classes import Vocabulary
from vocal.language.description_file import read_descriptions
from vocal.language.elements import split_elements
from vocal.language.local_model import ask_local_model
from vocal.language.openai_model import ask_openai
from vocal.language.prompts import questions
from vocal.params import DescribeParams, Precision
from vocal.support.errors import VocalError, abridge, warn

DESCRIPTIONS = pl.Schema({"class_id": pl.Int64(), "text": pl.String(), "elements": pl.List(pl.String)})


def describe(vocabulary: Vocabulary, params: DescribeParams, precision: Precision) -> pl.DataFrame:
    """Up to `params.count` descriptions a class: the file's where it has some, else the model's."""
    names = list(dict.fromkeys(entry.name for entry in vocabulary))
    texts = read_descriptions(params.file, vocabulary)
    missing = [name for name in names if name not in texts]
    if missing and params.backend != "file":
        asked = [(name, pair) for name in missing for pair in questions(name, params.count)]
        if params.backend == "openai":
            answers = ask_openai(params, [question for _, (question, _) in asked])
        else:
            answers = ask_local_model(params.model, precision, [pair for _, pair in asked])
        for (name, _), answer in zip(asked, answers, strict=True):
            if answer:
                texts.setdefault(name, []).append(answer)
    if not texts:
        source = params.file if params.backend == "file" else params.model
        raise VocalError(f"{source} gave no description of any class")
    if undescribed := [name for name in names if name not in texts]:
        warn(f"no description, so the name alone is used, for {abridge(undescribed)}")
    rows = [
        (class_id, text, split_elements(text))
        for class_id, entry in enumerate(vocabulary)
        for text in list(dict.fromkeys(texts.get(entry.name, [])))[: params.count]
    ]
    return pl.DataFrame(rows, schema=DESCRIPTIONS, orient="row")
