"""How many suggestions each class has in all the photos, at each place of the threshold slider."""

import math
import random
import threading
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

STEPS = 100
_BEST_PHOTOS = 3  # a class


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._photos: dict[str, dict[int, bytes]] = {}  # the scores, rounded up to steps, by class id
        self._totals: defaultdict[int, np.ndarray] = defaultdict(lambda: np.zeros(STEPS + 1, int))

    def put(self, photo: str, found: Iterable[tuple[int, float]]) -> None:
        """Class ids with scores, in place of the photo's earlier ones."""
        steps = defaultdict(list)
        for class_id, score in found:
            steps[class_id].append(math.ceil(score * STEPS))
        new = {class_id: bytes(listed) for class_id, listed in steps.items()}
        with self._lock:
            for sign, scores in ((-1, self._photos.get(photo, {})), (1, new)):
                for class_id, listed in scores.items():
                    np.add.at(self._totals[class_id], list(listed), sign)
            self._photos[photo] = new

    def above(self, class_id: int) -> list[int]:
        """For the thresholds 0, 0.01 and so on."""
        with self._lock:
            return self._totals[class_id][:0:-1].cumsum()[::-1].tolist()

    def sample(self, rng: random.Random) -> list[str]:
        """All photos in a random order, but each class's likeliest first: a rare one needs that."""
        with self._lock:
            photos = dict(self._photos)
        order, scored = rng.sample(list(photos), len(photos)), defaultdict(list)
        for name in order:
            for class_id, listed in photos[name].items():
                scored[class_id].append((max(listed), name))
        best = [sorted(pairs, key=lambda pair: -pair[0])[:_BEST_PHOTOS] for pairs in scored.values()]
        leading = [pairs[rank][1] for rank in range(_BEST_PHOTOS) for pairs in best if rank < len(pairs)]
        return list(dict.fromkeys(leading + order))
