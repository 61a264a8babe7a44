"""The costly look at each photo, kept on disk so that memory does not grow with the folder."""

import io
from collections import defaultdict
from dataclasses import replace

import torch

from vocal.detectors.finder import Sight, look
from vocal.detectors.frozen.features import PhotoFeatures
from vocal.detectors.protocol import Engine, Hints
from vocal.support.cache import FEATURE_CACHE_BYTES, cache_folder, digest
from vocal.support.files import stamp_of
from vocal.support.memo import Memo
from vocal.support.store import Store
from vocal.teach.photo_set import PhotoSet

_MEMORY_BYTES = 150 * 10**6


class Sights:
    """They take a quarter of what the feature cache needs for a photo, and load without decoding it."""

    def __init__(self, engine: Engine, photo_set: PhotoSet) -> None:
        self._engine, self._photo_set, self._memo = engine, photo_set, Memo(_MEMORY_BYTES)
        self._disk: Store[bytes] = Store(cache_folder() / "sights", FEATURE_CACHE_BYTES)
        self._looked: defaultdict[int, set[str]] = defaultdict(set)  # by the number of tiles

    def at_hand(self, photo: str, hints: Hints) -> Sight | None:
        return self._memo.peek(self._key(photo, hints))

    def looked_at(self, hints: Hints) -> set[str]:
        """The photos that the networks have seen in these tiles since the start, so that `get` is cheap."""
        return self._looked[hints.tiles]

    def get(self, photo: str, hints: Hints) -> Sight:
        """Raises `VocalError` if the photo cannot be read."""
        key = self._key(photo, hints)
        sight = self._memo.get(key, lambda: self._stored(key) or self._taken(photo, hints, key))
        self._looked[hints.tiles].add(photo)
        return sight

    def _key(self, photo: str, hints: Hints) -> str:
        return digest(self._engine.key, stamp_of(self._photo_set.path(photo)) or photo, _shown(hints).key)

    def _stored(self, key: str) -> Sight | None:
        if (content := self._disk.get(key)) is None:
            return None
        size, parts = torch.load(io.BytesIO(content), weights_only=True)
        return Sight(size, [PhotoFeatures(**part) for part in parts])

    def _taken(self, photo: str, hints: Hints, key: str) -> Sight:
        sight = look(self._engine, self._photo_set.open(photo), _shown(hints))
        # Templates change with the next example.
        if not hints.templates and all(isinstance(part, PhotoFeatures) for part in sight.parts):
            torch.save((sight.size, list(map(vars, sight.parts))), content := io.BytesIO())
            self._disk.set(key, content.getvalue())
        return sight


def _shown(hints: Hints) -> Hints:
    """Names alone would need one network fewer, but then the first box would mean a new look at all."""
    return replace(hints, shown=True)
