"""Splitting a description into descriptive elements."""

import re

# A comma or an "and" ends an element only before a new phrase: "small, black and white" stays whole.
_PHRASE_START = r"(?:an?|the|it|its|they|their|is|are|has|have|can|often|usually|typically|two|three|four)"
_BOUNDARY = re.compile(
    rf"[.;:!?](?:\s+|$)|[\u3002\uff0c]|(?:,|,? and)(?= {_PHRASE_START} )|,? (?:with|that|which|while|but) ",
    re.IGNORECASE,
)


def split_elements(description: str) -> list[str]:
    """The clauses of a description, never none.

    "A zebra is a horse with black and white stripes, and a short mane." gives "A zebra is a horse",
    "black and white stripes" and "a short mane".
    """
    clauses = (clause.strip(" ,") for clause in _BOUNDARY.split(description))
    return list(dict.fromkeys(filter(None, clauses))) or [description]
