"""Paraphrasing text by translating it to a pivot language and back."""

import math
from collections.abc import Callable, Sequence

import polars as pl

from vocal.language.elements import split_elements
from vocal.params import BacktranslateParams
from vocal.support.seeds import seed_for

# (texts, source language, target language) -> texts
Translate = Callable[[Sequence[str], str, str], list[str]]


def model_for(model: str, source: str, target: str) -> str:
    return model.replace("{source}", source).replace("{target}", target)


def backtranslate(
    captions: pl.DataFrame,
    descriptions: pl.DataFrame,
    params: BacktranslateParams,
    translate: Translate,
    seed: int,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add paraphrases to a seeded share of the captions or, without captions, of the descriptions.

    Both tables gain a `pivot` column, which is null for the originals.
    """
    if len(captions):
        return _extended(captions, params, translate, seed), _originals(descriptions)
    descriptions = _extended(descriptions, params, translate, seed)
    elements = [split_elements(text) for text in descriptions["text"]]
    return _originals(captions), descriptions.with_columns(
        elements=pl.Series(elements, dtype=pl.List(pl.String))
    )


def _originals(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pivot=pl.lit(None, pl.String))


def _extended(
    table: pl.DataFrame, params: BacktranslateParams, translate: Translate, seed: int
) -> pl.DataFrame:
    draw = pl.Series([seed_for(seed, "backtranslate", text) for text in table["text"]])
    chosen = table.sort(draw, maintain_order=True).head(math.ceil(params.share * len(table)))[: params.limit]
    parts = [_originals(table)]
    for pivot in dict.fromkeys(params.pivots):
        returned = translate(translate(chosen["text"].to_list(), "en", pivot), pivot, "en")
        text = pl.Series(returned, dtype=pl.String).str.strip_chars()
        parts.append(chosen.with_columns(text=text, pivot=pl.lit(pivot)).filter(pl.col("text") != ""))
    return pl.concat(parts)
