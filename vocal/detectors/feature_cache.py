"""The cache around `Model.extract_features`. Results are the same without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vocal.detectors.model import Extract, Model, SearchPlan
from vocal.encoders.cached import cached_batch, load_cached
from vocal.formats.lazy_photo import Photo
from vocal.support.cache import digest
from vocal.support.memory_cache import MemoryCache

_recent = MemoryCache(150 * 10**6)  # in front of the disk


@dataclass(frozen=True)
class FeatureCache:
    """An `Extract`, keyed by the model, the plan and the photo's pixels."""

    extract: Extract
    key: str  # of the model
    features: type  # a dataclass of tensors

    def __call__(self, photos: Sequence[Photo], plan: SearchPlan) -> list[Any]:
        found = [self.get(photo, plan) for photo in photos]
        new = [position for position, value in enumerate(found) if value is None]
        keys = [self._key(photos[position], plan) for position in new]

        def extract(rows: list[int]) -> list[dict[str, Any]]:
            return list(map(vars, self.extract([photos[new[row]] for row in rows], plan)))

        for position, key, tensors in zip(new, keys, cached_batch(keys, extract), strict=True):
            found[position] = _recent.set(key, self.features(**tensors))
        return found

    def get(self, photo: Photo, plan: SearchPlan) -> Any:
        """None unless it is cached. Features with DINOv2's part also serve a plan that needs none."""
        for key in dict.fromkeys(self._key(photo, one) for one in (plan, replace(plan, appearance=True))):
            if value := _recent.get(key):
                return value
            if tensors := load_cached(key):
                return _recent.set(key, self.features(**tensors))
        return None

    def _key(self, photo: Photo, plan: SearchPlan) -> str:
        return digest(self.key, plan.key, photo.key)


def cached(model: Model) -> Extract:
    info = model.info
    return (
        FeatureCache(model.extract_features, info.key(), info.features)
        if info.features
        else model.extract_features
    )
