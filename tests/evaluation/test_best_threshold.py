"""A class gets another threshold only where that holds on other photos. The scores are planted."""

import numpy as np
import polars as pl
import pytest

from vocal.evaluation.best_threshold import gain_of, tuned


def drawn(seed, objects, photos, right, wrong):
    """As many false boxes as hits, with scores around `wrong` and `right`."""
    rng, groups = np.random.default_rng(seed), np.arange(objects) % photos
    scores = rng.normal(np.repeat([right, wrong], objects), 0.1)
    boxes = {"score": scores, "hit": np.repeat([True, False], objects), "group": np.tile(groups, 2)}
    return pl.DataFrame(boxes), pl.DataFrame({"group": groups})


def f1(detections, objects, threshold):
    hits = detections.filter(pl.col("score") > threshold)["hit"]
    return 200 * hits.sum() / (len(hits) + len(objects))


def test_the_gain_is_that_on_new_photos():
    results = [tuned(*drawn(seed, 60, 20, 0.7, 0.4), 20, 0.25) for seed in range(10)]
    new = drawn(99, 20_000, 20, 0.7, 0.4)
    assert all(abs(one.threshold - 0.55) < 0.06 for one in results)
    real = np.mean([f1(*new, one.threshold) - f1(*new, 0.25) for one in results])
    assert gain_of(results) == pytest.approx(real, abs=1.5) and real > 20


def test_a_threshold_that_is_right_already_stays():
    results = [tuned(*drawn(seed, 15, 15, 0.35, 0.15), 15, 0.25) for seed in range(30)]
    assert sum(one.threshold != 0.25 for one in results) <= 1 and gain_of(results) <= 0


@pytest.mark.parametrize(("objects", "photos"), [(7, 7), (80, 4), (0, 1)])
def test_too_few_objects_or_photos_keep_the_present_one(objects, photos):
    result = tuned(*drawn(0, objects, photos, 0.9, 0.4), photos, 0.25)
    assert (result.threshold, result.gain) == (0.25, None)
