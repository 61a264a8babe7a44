"""The code in the docs, for the tests that run it."""

import re
from pathlib import Path


def text_of(page):
    return (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")


def code_in(page, language="python", before=None):
    text = text_of(page).partition(before)[0] if before else text_of(page)
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
