"""Finding the classes that a caption mentions, by name or by synonym."""

import re
from collections.abc import Iterator

import polars as pl

from vocal.classes import Vocabulary, name_key

MENTIONS = pl.Schema(
    {"image_id": pl.Int64(), "class_id": pl.Int64(), "word": pl.String(), "pivot": pl.String()}
)


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", name_key(text)))


def find_mentions(captions: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """One row a mention, with `word` as the vocabulary spells it.

    Whole words and their plurals match, the longest phrase first, so "hot dogs" mentions no dog.
    A word that is one class's name and another's synonym counts for the first. A photo whose original
    captions mention no class has no rows, so that training uses the same photos whatever the pivots.
    """
    import inflect  # it takes a second, which `synonym_shares` need not wait for

    english = inflect.engine()
    spellings = [(class_id, entry.name) for class_id, entry in enumerate(vocabulary)]
    spellings += [(class_id, word) for class_id, entry in enumerate(vocabulary) for word in entry.synonyms]
    phrases: dict[tuple[str, ...], tuple[int, str]] = {}
    for class_id, word in spellings:
        if words := _words(word):
            *rest, last = words
            for form in (last, english.plural_noun(last), last + "s"):  # "people" and "persons" both occur
                phrases.setdefault((*rest, form), (class_id, word))
    longest = max(map(len, phrases), default=0)

    def mentions(words: tuple[str, ...]) -> Iterator[tuple[int, str]]:
        start = 0
        while start < len(words):
            ends = range(min(start + longest, len(words)), start, -1)
            end = next((end for end in ends if words[start:end] in phrases), None)
            if end:
                yield phrases[words[start:end]]
            start = end or start + 1

    rows = [
        (image_id, class_id, word, pivot)
        for image_id, text, pivot in captions.select("image_id", "text", "pivot").iter_rows()
        for class_id, word in mentions(_words(text))
    ]
    found = pl.DataFrame(rows, schema=MENTIONS, orient="row")
    return found.filter(pl.col("pivot").is_null().any().over("image_id"))


def synonym_shares(mentions: pl.DataFrame, vocabulary: Vocabulary) -> dict[str, float | None]:
    """The share of mentions that use a synonym: before back-translation, after it, and in each pivot's."""
    names = pl.Series([entry.name for entry in vocabulary], dtype=pl.String).gather(mentions["class_id"])
    uses_synonym = mentions["word"] != names
    parts = {"before": uses_synonym.filter(mentions["pivot"].is_null()), "after": uses_synonym}
    for pivot in mentions["pivot"].drop_nulls().unique(maintain_order=True):
        parts[pivot] = uses_synonym.filter(mentions["pivot"].eq_missing(pivot))
    return {key: round(int(part.sum()) / len(part), 4) if len(part) else None for key, part in parts.items()}
