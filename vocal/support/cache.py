"""The user cache: slow or paid results, keyed by their inputs.

It lies outside the project because DVC deletes a stage's outputs before running it, and because
queued experiments run in a copy of the project.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from vocal.support.store import Store

FEATURE_CACHE_BYTES = 8 * 2**30
_opening = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("VOCAL_CACHE") or user_cache_path("vocal")).expanduser()


def digest(*parts: object) -> str:
    """A key for values whose `repr` is stable: bytes, strings, numbers and containers of them."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return hasher.hexdigest()


def code_digest(*source_files: str) -> str:
    """For keys that must expire when the code that computes the value changes."""
    return digest(*(Path(file).read_bytes() for file in source_files))


@cache
def _store(folder: Path, max_bytes: int | None) -> Store[Any]:
    return Store(folder, max_bytes)


def feature_cache() -> Store[bytes]:
    """Bytes that can be computed again; the oldest go when the cache is full."""
    with _opening:
        return _store(cache_folder() / "features", FEATURE_CACHE_BYTES)


def reply_cache() -> Store[str]:
    """Text from language models, kept for good because it may have been paid for."""
    with _opening:
        return _store(cache_folder() / "replies", None)


def cached_replies(
    model_key: str, prompts: Sequence[str], answer: Callable[[list[str], Callable[[str, str], None]], None]
) -> list[str]:
    """One reply for each prompt. `answer(missing, store)` calls `store(prompt, reply)` as replies come.

    A prompt for which it stores nothing gets an empty reply, and is asked again next time.
    """
    stored = reply_cache()
    replies = {p: reply for p in set(prompts) if (reply := stored.get(digest(model_key, p))) is not None}

    def store(prompt: str, reply: str) -> None:
        replies[prompt] = reply  # the disk may refuse it
        stored.set(digest(model_key, prompt), reply)

    if missing := [prompt for prompt in dict.fromkeys(prompts) if prompt not in replies]:
        answer(missing, store)
    return [replies.get(prompt, "") for prompt in prompts]
