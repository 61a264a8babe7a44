"""Synonyms from the language model."""

import re
from dataclasses import replace

from vocal.classes import ObjectClass, Vocabulary, distinct_synonyms, name_key
from vocal.language.local_model import ask_local_model
from vocal.language.openai_model import ask_openai
from vocal.language.prompts import with_article
from vocal.params import DescribeParams, Precision

_MAX_SYNONYMS = 5
_MAX_WORDS = 3  # a longer piece of the reply is a remark, not a name
_FORMAT = "Answer only with up to five names, separated by commas."


def with_model_synonyms(
    vocabulary: Vocabulary, params: DescribeParams, precision: Precision
) -> list[ObjectClass]:
    """Ask about the classes that have no synonym. Another class's name is never accepted as one."""
    names = list(dict.fromkeys(entry.name for entry in vocabulary if not entry.synonyms))
    questions = [f"What are other common names for {with_article(name)}?" for name in names]
    if params.backend == "openai":
        replies = ask_openai(params, questions, _FORMAT)
    else:
        starts = [f"Other names for {with_article(name)} are" for name in names]
        sentences = ask_local_model(params.model, precision, list(zip(questions, starts, strict=True)))
        replies = [sentence.removeprefix(start) for sentence, start in zip(sentences, starts, strict=True)]
    taken = {name_key(entry.name) for entry in vocabulary}
    found = {
        name: distinct_synonyms(name, (word for word in listed_names(reply) if word not in taken))
        for name, reply in zip(names, replies, strict=True)
    }
    return [
        replace(entry, synonyms=entry.synonyms or found[entry.name][:_MAX_SYNONYMS]) for entry in vocabulary
    ]


def listed_names(reply: str) -> list[str]:
    """The short items of a list in prose, without numbering, quotes, articles or remarks in brackets."""
    listing = re.sub(r"\([^()]*\)", "", name_key(reply).rpartition(":")[2])
    items = (re.findall(r"[^\W\d]+(?:['-]\w+)*", item) for item in re.split(r"[,;.]| or | and ", listing))
    names = ([word for word in words if word not in ("a", "an", "the")] for words in items)
    return [" ".join(words) for words in names if 0 < len(words) <= _MAX_WORDS]
