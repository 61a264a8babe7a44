"""A fixed list of everyday things, to measure any class against.

The words are the names of LVIS v1's frequent categories (Gupta et al., 2019).
"""

from pathlib import Path


def common_nouns() -> list[str]:
    return Path(__file__).with_name("common_nouns.txt").read_text(encoding="utf-8").splitlines()
