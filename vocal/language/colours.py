"""A name's colour, and its rivals. The networks rank colours well, but accept "orange vest" for any vest."""

import re

from vocal.classes import name_key

_BASIC = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "grey")
# The basic colours that a word may also be called, which are therefore no rivals.
_ALSO = {
    "gray": "grey",
    "silver": "grey white",
    "gold": "yellow orange",
    "beige": "brown white yellow",
    "cream": "white yellow",
    "tan": "brown",
    "navy": "blue",
    "turquoise": "blue green",
    "teal": "blue green",
    "cyan": "blue",
    "violet": "purple",
    "magenta": "pink purple",
    "maroon": "red brown",
}
COLOUR = "|".join([*_BASIC, *_ALSO])
_COLOURED = re.compile(
    rf"(?:an? |the )?(?:(?:light|dark|bright|pale) )?({COLOUR}) (?!(?:and|or|{COLOUR})\b)(.+)"
)
# In these the word names a kind, whatever its colour in the photo.
_KINDS = {
    "red": "blood cell, blood corpuscle, cell, panda, fox, deer, squirrel, kite, cabbage, onion, wine",
    "orange": "juice, peel, tree, slice, blossom, squeezer",
    "yellow": "jacket wasp, pages, perch",
    "green": "bean, onion, tea, turtle, sea turtle, house",
    "blue": "whale, jay, tit, shark, crab, cheese, heron, berry",
    "brown": "bear, trout, rat, pelican",
    "black": "bear, rhino, rhinoceros, tea, eye, hole, ice, board, widow",
    "white": "blood cell, blood corpuscle, cell, shark, rhino, rhinoceros, wine, oak, tailed deer, board",
    "grey": "wolf, whale, seal, heron, squirrel, matter",
    "gold": "fish, finch",
    "cream": "cheese, pitcher, puff, jug",
    "navy": "bean, ship, officer",
}
_FIXED = {(colour, noun) for colour, nouns in _KINDS.items() for noun in nouns.split(", ")}


def colour_wordings(name: str) -> list[str]:
    """The name, then its noun in each rival colour. Empty unless the name starts with a colour."""
    if not (found := _COLOURED.fullmatch(name_key(name).replace("-", " "))):
        return []
    colour, noun = found.groups()
    if {(colour.replace("gray", "grey"), one) for one in (noun, noun.removesuffix("s"))} & _FIXED:
        return []
    same = [colour, *_ALSO.get(colour, "").split()]
    return [f"{word} {noun}" for word in (colour, *(other for other in _BASIC if other not in same))]
