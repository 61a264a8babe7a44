"""From the names of the classes without examples to a bank's `NameRules`."""

from collections.abc import Sequence
from dataclasses import replace

from vocal.bank.bank import AUXILIARY, Bank
from vocal.bank.build import EmbeddingSpace, aligned_bank
from vocal.bank.name_rules import NameRules
from vocal.classes import GivenClass, name_key
from vocal.language.colours import colour_wordings
from vocal.language.phrases import how_to_ask, phrases_of
from vocal.support.errors import warn_once


def with_name_rules(bank: Bank, classes: Sequence[GivenClass], space: EmbeddingSpace) -> Bank:
    """Examples say better than its name what a class is. So they also serve a phrase that mentions it."""
    shown = bank.classifiers["multimodal"].vision.any(1).tolist()
    known = {
        _singular(word): i
        for i, given in enumerate(classes)
        if shown[i]
        for word in (*given.synonyms, given.name)
    }
    rules = NameRules()
    places: dict[str, int] = {}

    def auxiliary(name: str) -> int:
        return places.setdefault(name, len(classes) + len(places))

    def read_colour(class_id: int, names: list[str]) -> int:
        if wordings := next(filter(None, map(colour_wordings, names)), None):
            rules.colours[class_id] = list(map(auxiliary, wordings))
        return class_id

    def class_of(thing: str) -> int:
        return known[key] if (key := _singular(thing)) in known else read_colour(auxiliary(thing), [thing])

    for class_id, given in enumerate(classes):
        if shown[class_id]:
            continue
        if not (phrases := phrases_of(given)):
            rules.unread.append(class_id)
            warn_once(f"{how_to_ask(given.name)}; until then it finds nothing")
        read_colour(class_id, [phrase.subject for phrase in phrases])
        if phrase := next((phrase for phrase in phrases if phrase.conditions), None):
            rules.conditions[class_id] = (
                known.get(_singular(phrase.subject), class_id),
                [(class_of(thing), wanted) for thing, wanted in phrase.conditions],
            )
    classifiers = {name: one for name, one in bank.classifiers.items() if name != AUXILIARY}
    if places:
        classifiers[AUXILIARY] = aligned_bank(list(map(GivenClass, places)), space).classifiers["multimodal"]
    return replace(bank, classifiers=classifiers, name_rules=replace(rules, auxiliary=list(places)))


def _singular(name: str) -> str:
    return name_key(name).replace("-", " ").removesuffix("s")
