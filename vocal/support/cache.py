"""The user cache: slow or paid results, keyed by their inputs.

It lies outside the project because DVC deletes a stage's outputs before running it, and because
queued experiments run in a copy of the project.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import diskcache
from platformdirs import user_cache_path

FEATURE_CACHE_BYTES = 8 * 2**30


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
def _open(folder: Path, evict: bool) -> diskcache.Cache:
    policy = "least-recently-stored" if evict else "none"
    return diskcache.Cache(str(folder), eviction_policy=policy, size_limit=FEATURE_CACHE_BYTES)


def feature_cache() -> diskcache.Cache:
    """Bytes that can be computed again; the oldest go when the cache is full."""
    return _open(cache_folder() / "features", evict=True)


def reply_cache() -> diskcache.Cache:
    """Text from language models, kept for good because it may have been paid for."""
    return _open(cache_folder() / "replies", evict=False)


def cached_replies(
    model_key: str, prompts: Sequence[str], answer: Callable[[list[str], Callable[[str, str], None]], None]
) -> list[str]:
    """One reply for each prompt. `answer(missing, store)` calls `store(prompt, reply)` as replies come."""
    replies = reply_cache()
    missing = [prompt for prompt in dict.fromkeys(prompts) if digest(model_key, prompt) not in replies]
    if missing:
        answer(missing, lambda prompt, reply: replies.set(digest(model_key, prompt), reply))
    return [replies[digest(model_key, prompt)] for prompt in prompts]
