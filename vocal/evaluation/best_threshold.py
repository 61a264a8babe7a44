"""The threshold at which a class's F1 is highest, and what choosing it gains on other photos."""

from dataclasses import dataclass

import numpy as np
import polars as pl

FEWEST_OBJECTS, FEWEST_PHOTOS = 8, 5  # that show them; the objects of one photo score alike
_STEPS = np.arange(1, 96) / 100
_SMOOTHING = 0.07  # a peak of F1 that is narrower than this is chance
_LEAST_GAIN = 25.0  # in F1, times the root of the objects' number
_FOLDS, _REPEATS = 5, 10


@dataclass(frozen=True)
class Tuned:
    threshold: float  # the present one, unless another gains on held-out photos
    held_out: np.ndarray  # (3, R): the hits, boxes and objects in each repeat of the cross-validation
    present: np.ndarray  # (3,): the same at the present threshold
    is_tested: bool

    @property
    def gain(self) -> float | None:
        """In F1, in percent. None with too few objects to tell."""
        return gain_of([self])


def tuned(detections: pl.DataFrame, objects: pl.DataFrame, groups: int, present: float) -> Tuned:
    """For one class's rows from `matched`, each with the `group` of its photo. No fold parts a group."""
    steps = np.append(_STEPS, present)
    above = detections["score"].to_numpy()[:, None] > steps.astype(np.float32)
    tallies, places = np.zeros((3, groups, len(steps))), detections["group"].to_numpy()
    np.add.at(tallies[0], places, above & detections["hit"].to_numpy()[:, None])
    np.add.at(tallies[1], places, above)
    np.add.at(tallies[2], objects["group"].to_numpy(), 1)

    whole, rng = tallies.sum(1), np.random.default_rng(0)
    if len(objects) < FEWEST_OBJECTS or objects["group"].n_unique() < FEWEST_PHOTOS:
        return Tuned(present, whole[:, -1:].repeat(_REPEATS, 1), whole[:, -1], False)
    folds = np.stack([rng.permutation(groups) % _FOLDS for _ in range(_REPEATS)])
    tested = (folds[:, None] == np.arange(_FOLDS)[:, None]).reshape(-1, groups) @ tallies  # (3, R F, T)
    chosen = _best(whole[:, None] - tested, steps)
    held_out = tested[:, np.arange(len(chosen)), chosen].reshape(3, _REPEATS, _FOLDS).sum(2)
    pays = _f1(held_out).mean() > _f1(whole[:, -1]) + 1e-9
    best = float(steps[_best(whole[:, None], steps)[0]])
    return Tuned(best if pays else present, held_out, whole[:, -1], True)


def gain_of(classes: list[Tuned]) -> float | None:
    """In the F1 of all their boxes. It counts the classes that lose too, so it errs on the low side."""
    if not any(one.is_tested for one in classes):
        return None
    before, after = (np.sum([getattr(one, key) for one in classes], 0) for key in ("present", "held_out"))
    return round(float(_f1(after).mean() - _f1(before)), 2) + 0.0


def _best(tallies: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(B,) places in `steps` (T,), for `tallies` (3, B, T). It is the last where a gain may be chance."""
    kernel = np.exp(-(((steps[:, None] - steps) / _SMOOTHING) ** 2) / 2)
    smoothed, objects = _f1(tallies) @ (kernel / kernel.sum(0)), tallies[2, :, 0]
    sure = (smoothed.max(1) - smoothed[:, -1]) * objects**0.5 > _LEAST_GAIN
    return np.where(sure, smoothed.argmax(1), len(steps) - 1)


def _f1(tallies: np.ndarray) -> np.ndarray:
    hits, boxes, objects = tallies
    return 200 * hits / np.maximum(boxes + objects, 1)
