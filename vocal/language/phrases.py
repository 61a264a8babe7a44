"""Reading "X with Y" and "X without Y". The networks cannot: to them, both mean X."""

import re
from dataclasses import dataclass

from vocal.classes import GivenClass, tidy_name
from vocal.language.colours import COLOUR
from vocal.support.errors import VocalError

_VERB = r"(?:wearing|holding|carrying|having|using)"
_WHO = r"(?:(?:who|that|which) )?(?:(?:is|are) )?"
_WITHOUT = (
    rf"without|w/o|lacking|lacks?|missing|(?:with|has|have|wears?|{_VERB}) no|(?:not|isn't|aren't) {_VERB}"
    r"|(?:does not|doesn't|do not|don't) (?:have|wear|hold|carry)|no"
)
_WITH = r"with|w/|has|have|wears?|wearing|(?:holding|carrying)(?! (?:case|tank|handle|strap|pen)s?$)"
_LINK = re.compile(rf" (?:(?:and|but) )?{_WHO}(?:({_WITHOUT})(?: {_VERB})?|(?:{_WITH})) ")
_UNREAD = re.compile(
    r"^(?:with|w/|wearing) |^non \S+$"
    r"|(?:^| )(?:no|not|never|neither|nor|without|w/o|except|excluding|other than|\w+n't) "
)
# What a sign says is its name, and "no 5" is a number.
_SIGN = re.compile(
    r"\b(?:no|do not|don't) (?:entry|enter|exit|access|walk|(?:u |left |right )?turn|through|\d"
    r"|parking|stopping|standing|waiting|overtaking|passing|crossing|smoking|swimming|trespassing|cycling)"
    r"|^(?:no|do not|don't) .* (?:sign|symbol|marking|sticker)s?$|\bsign (?:no|do not) "
)
_ARTICLE = re.compile(r"^(?:an?|the|any|its|their|his|her) ")
_JOINT = re.compile(r" (and|n?or) ")
_TWO_COLOURS = re.compile(rf"\b({COLOUR}) and (?={COLOUR}\b)")


@dataclass(frozen=True)
class Phrase:
    subject: str
    conditions: tuple[tuple[str, bool], ...] = ()  # each thing, and whether one must lie on the subject


def read_phrase(name: str) -> Phrase | None:
    """None if it negates or qualifies in a way that no search can check."""
    words = re.sub(r"[-\s()]+", " ", tidy_name(name).casefold().replace("\u2019", "'")).strip()
    if _SIGN.search(words):
        return Phrase(name)
    subject, *rest = _LINK.split(_TWO_COLOURS.sub(r"\1 & ", words))
    conditions = []
    for negation, listed in zip(rest[::2], rest[1::2], strict=True):
        parts = _JOINT.split(listed)
        # "With A or B" and "without A and B" are each read in two ways.
        if any((joint == "and") == bool(negation) for joint in parts[1::2]):
            return None
        conditions += [(_plain(thing), not negation) for thing in parts[::2]]
    if any(map(_UNREAD.search, [subject, *(thing for thing, _ in conditions)])):
        return None
    return Phrase(_plain(subject), tuple(conditions)) if conditions else Phrase(name)


def _plain(words: str) -> str:
    return _ARTICLE.sub("", words).replace(" & ", " and ")


def phrases_of(given: GivenClass) -> list[Phrase]:
    """Of its name and synonyms, those that can be read."""
    return [phrase for word in (given.name, *given.synonyms) if (phrase := read_phrase(word))]


def how_to_ask(name: str) -> str:
    return (
        f'cannot read "{name}"; name an object and what lies on it or not, as in "person without a helmet" '
        'or "person with a helmet and a vest", or give examples of it'
    )


def require_readable(classes: list[GivenClass]) -> None:
    """A dataset's or a project's names are not the caller's to change, and may get examples later."""
    for given in classes:
        if not (given.examples or given.declared or phrases_of(given)):
            raise VocalError(how_to_ask(given.name))
